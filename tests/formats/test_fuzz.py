"""Whatever the bytes, a reader gives a sound batch or a `Problem`."""

import csv
import io
import zipfile
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regretless.errors import Problem
from regretless.formats import CSV, LIBSVM, NDJSON, NPZ, PARQUET, TSV, Reading
from tests.support.files import npz, parquet
from tests.support.formats import ANY_CLASS, BANDIT, NUMBERS, compressed_npz, read, rounds

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

SOUND = {
    CSV: [b'a,b,y\n1,"x,y",0\n2.5,z,1\n', b"Title\narm;reward;time\n0;0,5;7\n1;1;2020-01-01\n"],
    TSV: [b'a\tb\ty\n1\t"x\t0\n2\t"z"\t1\n', "a\ty\né\t1\n".encode("utf-16")],
    LIBSVM: [b"+1 qid:1 1:0.5 2:1 # note\n-1 2:1e3\n"],
    NDJSON: [b'{"x": [1, 2], "y": 1}\n{"x": {"a": "b"}, "y": 0, "id": "7"}\n'],
    PARQUET: [parquet(a=[1.5, None], b=["x", "y"], c=[[1], []], y=[0, 1])],
    NPZ: [
        npz(x=np.eye(2, dtype="f4"), y=["a", "b"], id=[1, 2]),
        compressed_npz(x=np.eye(2, dtype=bool), y=[1.0, 0.0], arm=[0, 1], reward=[0, 1]),
        npz(data=[1, 2], indices=[1, 0], indptr=[0, 2, 2], shape=[2, 2], format="csr", y=[0, 1]),
    ],
}
READINGS = [
    ANY_CLASS,
    NUMBERS,
    BANDIT,
    Reading(labels=(-1, 1), dimension=2),
    Reading(reads="votes", labels=(0, 1)),
    Reading(reads="point", labels=(0, 1)),
    Reading(fields=frozenset({"id", "gradient"}), dimension=2),
    replace(ANY_CLASS, verb="predict", fields=frozenset({"x", "id"}), text=frozenset({"b"})),
]
TOKENS = [
    *(bytes([byte]) for byte in b",;\t\n\r\"' :#.-+e019{}[]()\\\x00\xff"),
    *(b"NA", b"true", b"1e999", b"1e-999", b"9" * 30, b"id", b"y", b"sep=", "\ufeff".encode()),
]
NAMES = st.sampled_from(["a", "B", "y", "a,b,y", "id", "", '"', "y:a", "x:*", "arm:a,id:b", "\n"])
OPTIONS = st.just({}) | st.dictionaries(
    st.sampled_from(["target", "ignore", "columns", "map", "categories", "delimiter"]),
    NAMES,
    max_size=2,
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(TOKENS) | st.binary(max_size=3)),
    max_size=4,
)


def edited(body, edits, keep_length=False):
    for place, removed, inserted in edits:
        at = int(place * len(body))
        body = body[:at] + inserted + body[at + (len(inserted) if keep_length else removed) :]
    return body


def check(body, media_type, reading, **options):
    """Whether the file was accepted."""
    try:
        batch = read(body, media_type, reading, **options)
    except Problem as problem:
        assert orjson.loads(orjson.dumps(problem.detail))
        return False
    assert set(batch.columns) <= reading.fields
    assert batch.lines is None or len(batch.lines) == batch.count
    for field in batch.columns:
        assert len(orjson.loads(orjson.dumps(batch.cells(field)))) == batch.count
    return True


def files_and_readings(media_type):
    """Half are pairs that are accepted undamaged, so that damage gets past the first check."""
    pairs = list(product(SOUND[media_type], READINGS))
    fitting = [(body, reading) for body, reading in pairs if check(body, media_type, reading)]
    assert {body for body, _ in fitting} == set(SOUND[media_type]), "a sound file is refused"
    return st.sampled_from(fitting) | st.sampled_from(pairs)


@pytest.mark.parametrize("media_type", SOUND)
@pytest.mark.slow
def test_damaged_files(media_type):
    accepted = Counter()

    @seeded
    @given(files_and_readings(media_type), EDITS, OPTIONS)
    def fuzz(pair, edits, options):
        body, reading = pair
        damaged = edited(body, edits, keep_length=media_type in (NPZ, PARQUET))
        accepted[check(damaged, media_type, reading, **options)] += 1

    fuzz()
    assert min(accepted[True], accepted[False]) >= 15  # of 150


def test_damaged_arrays_in_a_sound_zip():
    accepted = Counter()

    @seeded
    @given(files_and_readings(NPZ), st.integers(0, 9), EDITS)
    def fuzz(pair, chosen, edits):
        (body, reading), file = pair, io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(body)) as source, zipfile.ZipFile(file, "w") as target:
            names = source.namelist()
            for name in names:
                changes = edits if name == names[chosen % len(names)] else []
                target.writestr(name, edited(source.read(name), changes, keep_length=True))
        accepted[check(file.getvalue(), NPZ, reading)] += 1

    fuzz()
    assert min(accepted[True], accepted[False]) >= 15  # of 150


@seeded
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('ab ,;"\n\t.1é')),
        min_size=1,
    ),
    st.sampled_from(",;"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
@pytest.mark.slow
def test_what_the_csv_module_writes_is_read_back(rows, delimiter, encoding):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("a", "t", "y"), *((*row, 1) for row in rows)])
    reading = replace(ANY_CLASS, text=frozenset({"t"}))
    found = rounds(file.getvalue().encode(encoding), reading=reading, decimal="point")
    assert [(r["x"]["a"], r["x"].get("t", "")) for r in found] == [(a, t.strip()) for a, t in rows]
