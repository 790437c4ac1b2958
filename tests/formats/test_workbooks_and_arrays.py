"""Excel's workbooks and JSON arrays of records."""

import datetime
import io
import json
import random
import re
import zipfile
from dataclasses import replace

import pytest

from regretless.errors import OverLimit, Problem
from regretless.formats import JSON_ARRAY, XLSX, text
from regretless.formats.body_size import working_bytes
from regretless.limits import Limits
from tests.support.files import workbook
from tests.support.formats import ANY_CLASS, NUMBERS, read, refusal, rounds

MARCH = datetime.datetime(2025, 3, 4)


def rewritten(book, edit):
    """The workbook with `edit` applied to its sheet's XML."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if "sheet1" in name else old.read(name))
    return file.getvalue()


def test_a_sheet_is_read_as_it_is_shown():
    book = workbook(
        ["Sales report"],
        [],
        ["zip", "day", "at", "share", "ok", "note", "y"],
        [2134, MARCH.date(), MARCH, 0.125, True, " two\nlines ", 1.234],
        [10001, None, MARCH.replace(hour=17), "#DIV/0!", False, None, "2"],
        ["Total", None, None, None, None, None, 3.234],
        formats={"A": "00000", "D": "0%"},
    )
    batch = read(book, XLSX, NUMBERS)
    assert batch.cells("x") == [
        {"zip": "02134", "day": "2025-03-04", "at": "2025-03-04T00:00:00+00:00", "share": 0.125}
        | {"ok": True, "note": "two\nlines"},
        {"zip": "10001", "at": "2025-03-04T17:00:00+00:00", "ok": False},
    ]
    assert (batch.cells("y"), batch.lines) == ([1.234, 2], [4, 5])
    assert batch.notes == ['Line 6 ("Total") holds totals, so it is left out.']


def test_choosing_a_sheet():
    book = workbook(
        ["Notes on this report"], North=[["a", "y"], [1, 0]], South=[["a", "y"], [2, 0]]
    )
    first = read(book, XLSX)
    assert first.cells("x") == [{"a": 1}]
    assert '"North" is read' in first.notes[0]
    for sheet in ("south", "3"):
        assert rounds(book, XLSX, sheet=sheet) == [{"x": {"a": 2}, "y": 0}]
    assert '"Sheet", "North", "South"' in refusal(book, XLSX, sheet="East").detail


@pytest.mark.parametrize(
    ("book", "cause"),
    [
        (workbook(["a", "y"], [1, 0], [2, 0], ["oops", 0]), 'Line 4: "oops"'),
        (workbook(["a", "y"], [1.5, 0], ["2,5", 0]), "decimal mark"),
        (workbook(), "no rounds"),
        (workbook(["a", "y"], [1, 0])[:-30], "cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "password"),
        (
            rewritten(
                workbook(["a", "y"], [1, 0]), lambda xml: xml.replace(b'r="2"', b'r="9999999"')
            ),
            "more rows",
        ),
    ],
    ids=range(6),
)
def test_refusals_of_a_workbook(book, cause):
    assert cause in refusal(book, XLSX).detail


def test_a_workbooks_size_is_checked_before_it_is_read(monkeypatch):
    book = rewritten(workbook(["a", "y"], [1, 0]), lambda xml: xml + b" " * 10**6)
    assert len(book) < 10**4 < 10**6 < working_bytes(book, XLSX, Limits())
    monkeypatch.delattr("openpyxl.load_workbook")
    reading = replace(ANY_CLASS, limits=Limits(max_unpacked_bytes=10**6))
    assert isinstance(refusal(book, XLSX, reading), OverLimit)


def test_cells_far_to_the_right_count_as_the_row_that_they_span():
    book = workbook(["a", "y"], *[{"A": 1, "B": 0, "XFD": " "}] * 20)
    reading = replace(ANY_CLASS, limits=Limits(max_unpacked_bytes=10**6))
    assert isinstance(refusal(book, XLSX, reading), OverLimit)


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_records(indent, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 7)
    records = [
        {"n": 1.234, "zip": "10001", "cost": "$5.50", "user": {"tags": ["a"]}, "y": True},
        {"y": False, "n": float("nan"), "day": "24/02/2025", "zip": None, "user": None},
    ]
    assert rounds(json.dumps(records, indent=indent), JSON_ARRAY) == [
        {"x": {"n": 1.234, "zip": "10001", "cost": 5.5, "user": {"tags": ["a"]}}, "y": True},
        {"x": {"day": "2025-02-24", "user": None}, "y": False},
    ]


def test_an_array_of_nothing_but_strings_is_read_as_its_csv():
    assert rounds('[{"a": "12", "y": "1"}]', JSON_ARRAY) == [{"x": {"a": 12}, "y": 1}]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[]", "no rounds"),
        ("[[1, 2]]", "Row 0 (counting from 0): it is not an object"),
        ('[{"a": 1, "y": 0},\n{"a": 2 "y": 0}]', "Line 2: it is not valid JSON"),
        ('[{"a": 1, "y": 0},\n{"a": 2,', "Line 2: it is not valid JSON: it ends inside"),
        ('[{"a": 1, "y": 0}', "a comma or ]"),
        ('[{"a": 1, "y": 0}] []', "more follows"),
        (
            '[{"a": 1, "y": 0}, {"a": 2, "y": 0}, {"a": "z", "y": 0}]',
            'Row 2 (counting from 0): "z"',
        ),
        ('[{"x": {"a": 1}, "y": 0}]', "NDJSON"),
        ('[{"a": 1, "y": [0]}]', "one value is wanted"),
        ('[{"a": "\\ud800", "y": 0}]', "what JSON cannot"),
        ('[{"y": 0, "a": ' + "[" * 20 + "]" * 20 + "}]", "nesting"),
        ('[{"y": 0, "a": ' + "[" * 5000 + "]" * 5000 + "}]", "nesting"),
    ],
    ids=range(12),
)
def test_refusals_of_an_array(body, cause):
    assert cause in refusal(body, JSON_ARRAY).detail


def test_records_with_keys_of_their_own_are_weighed_as_a_table():
    body = json.dumps([{f"k{n}": 1, "y": 0} for n in range(300)])
    reading = replace(ANY_CLASS, limits=Limits(max_unpacked_bytes=10**6))
    assert isinstance(refusal(body, JSON_ARRAY, reading), OverLimit)


@pytest.mark.parametrize("media_type", [XLSX, JSON_ARRAY])
@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused(media_type):
    rng, accepted = random.Random(1), 0
    rows = [["a", "b", "y"], [1.25, "some words here", 0], [1000, "24/02/2025", 1]]
    book = workbook(*rows)
    array = json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]], indent=1)

    def damaged(data):
        """Half the time in a cell's value, since nearly all damage to markup is fatal."""
        values = [found.end() for found in re.finditer(rb"<[vt]>", data)]
        at = rng.choice(values) if values and rng.random() < 0.5 else rng.randrange(len(data))
        return data[:at] + bytes([rng.choice(b'0159 e-"<>[{},:\\\xff')]) + data[at + 1 :]

    for _ in range(100):
        body = rewritten(book, damaged) if media_type == XLSX else damaged(array.encode())
        try:
            batch = read(body, media_type)
        except Problem:
            continue
        assert len(json.loads(json.dumps(batch.cells("x"), allow_nan=False))) == batch.count
        accepted += 1
    assert 20 <= accepted <= 90
