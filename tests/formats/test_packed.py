"""The form in which the commands send a batch."""

import io
import json

import numpy as np
import pytest

from regretless.errors import InvalidFile, Malformed, OverLimit, Problem
from regretless.features.batch import Batch, Categories, NamedRows, SparseRows
from regretless.formats import PACKED
from regretless.formats.body_size import working_bytes
from regretless.formats.packed import pack
from regretless.limits import Limits
from tests.support.files import npz
from tests.support.formats import read, refusal, rounds

SPARSE = SparseRows(np.array([0, 1, 1]), np.array([2]), np.array([0.5]), 3)
NUMBERS = np.array([[1.5], [np.nan]])


def table(*values):
    return NamedRows(["a", "b"], NUMBERS, {"b": Categories(np.array([0, -1], np.int32), [*values])})


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.array([[1, 0], [0, 2]], np.uint8), [[1, 0], [0, 2]]),
        (SPARSE, [{"2": 0.5}, {}]),
        (table("007"), [{"a": 1.5, "b": "007"}, {}]),
        (table({"tags": ["t"]}), [{"a": 1.5, "b": {"tags": ["t"]}}, {}]),
        ([{"id": 2**60}, None], [{"id": 2**60}, None]),
    ],
)
def test_a_batch_is_the_same_at_both_ends(x, expected):
    body = pack(Batch(2, {"x": x, "y": np.array([True, False]), "id": ["01", None]}))
    first, second = expected
    assert rounds(body, PACKED) == [
        {"x": first, "y": True, "id": "01"},
        {"x": second, "y": False, "id": None},
    ]


def changed(x, /, **arrays):
    stored = dict(np.load(io.BytesIO(pack(Batch(2, {"x": x, "y": [1, 2]})))))
    for name, value in arrays.items():
        is_json = name in ("header", "lists")
        stored[name] = np.frombuffer(json.dumps(value).encode(), np.uint8) if is_json else value
    return npz(**stored)


@pytest.mark.parametrize(
    "body",
    [
        npz(x=np.ones((2, 2))),
        changed(NUMBERS, x=np.ones((3, 1))),
        changed(NUMBERS, x=np.ones((2, 1, 1))),
        changed(NUMBERS, x=np.array(["a", "b"])),
        changed(NUMBERS, weight=np.ones((2, 2))),
        changed(NUMBERS, lists={"y": [1]}),
        changed(NUMBERS, lists={"y": "ab"}),
        changed(NUMBERS, lists=[1]),
        changed(NUMBERS, header={"count": 2.0, "widths": {}, "tables": {}}),
        changed(SPARSE, **{"x.indices": np.array([3])}),
        changed(SPARSE, **{"x.indices": np.array([0.5])}),
        changed(SPARSE, **{"x.indptr": np.array([0, 2, 1])}),
        changed(SPARSE, **{"x.values": np.ones(2)}),
        changed(table("a"), **{"x.codes": np.array([[0, 1]], np.int32)}),
    ],
    ids=range(14),
)
def test_parts_that_do_not_fit_are_refused(body):
    assert isinstance(refusal(body, PACKED), InvalidFile | Malformed)


def test_its_json_is_held_to_the_limits():
    deep = json.loads("[" * 20 + "]" * 20)
    with pytest.raises(Problem, match="nesting"):
        read(pack(Batch(1, {"x": [deep]})), PACKED)
    with pytest.raises(OverLimit):
        working_bytes(pack(Batch(1, {"x": [[{}] * 999]})), PACKED, Limits(max_unpacked_bytes=9999))
