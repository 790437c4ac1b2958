import datetime
import io
import struct
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regretless.errors import OverLimit
from regretless.formats import PARQUET, Reading
from regretless.formats.body_size import working_bytes
from regretless.limits import Limits
from tests.support.files import parquet
from tests.support.formats import ANY_CLASS, BANDIT, NUMBERS, read, refusal, rounds

NOON = datetime.datetime(2024, 3, 1, 12)


def values(column, reading=ANY_CLASS, **options):
    found = rounds(parquet(a=column, y=[1] * len(column)), PARQUET, reading, **options)
    return [request["x"].get("a") for request in found]


def test_a_table_gives_what_its_csv_gives():
    columns = {"n": [1.5, None, -3], "town": ["Bern", None, "Rome"], "ok": [True, False, None]}
    body = parquet(**columns, y=[1, 0, 1], row_group_size=2)
    csv = "n,town,ok,y\n1.5,Bern,true,1\n,,false,0\n-3,Rome,,1\n"
    assert repr(rounds(body, PARQUET)) == repr(rounds(csv))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1, 255], pa.uint8()), [1.0, 255.0]),
        (pa.array([0.5, float("nan")], pa.float32()), [0.5, None]),
        ([Decimal("0.1"), Decimal("1234.57")], [0.1, 1234.57]),
        (["007", "1.5", " NA"], ["007", "1.5", " NA"]),
        (pa.array(["a", None], pa.large_string()), ["a", None]),
        ([b"caf\xc3\xa9"], ["café"]),
        (pa.DictionaryArray.from_arrays([2, None, 0], ["a", "b", "c"]), ["c", None, "a"]),
        ([None, None], [None, None]),
        ([NOON.date()], ["2024-03-01"]),
        ([NOON, None], ["2024-03-01T12:00:00+00:00", None]),
        (pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), ["2024-03-01T21:00:00+09:00"]),
        ([["news", "sport"], [], None], [["news", "sport"], [], None]),
        ([{"age": 31, "scores": [0.5]}], [{"age": 31, "scores": [0.5]}]),
        ([{"at": NOON.date(), "v": [np.nan]}], [{"at": "2024-03-01", "v": [None]}]),
        ([datetime.timedelta(seconds=1.5), None], [1.5, None]),
        (pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())), [{"a": 1}, None, {}]),
        (pa.array([7, None, 12]).dictionary_encode(), ["7", None, "12"]),
    ],
)
def test_values_keep_their_types(column, expected):
    assert repr(values(column)) == repr(expected)


def test_the_options_and_the_session_override_a_type():
    assert values([2134, 7], categories="a") == ["2134", "7"]
    assert values(["2.5", "NA"], replace(ANY_CLASS, kind_of={"a": "number"}.get)) == [2.5, None]


@pytest.mark.parametrize(
    ("y", "reading", "expected"),
    [
        ([1.0, 0.0], ANY_CLASS, [1, 0]),
        ([True, False], ANY_CLASS, [True, False]),
        (["1", "e\u0301"], ANY_CLASS, ["1", "é"]),
        (["+1", "-1"], Reading(labels=(-1, 1)), [1, -1]),
        ([0.5, None], NUMBERS, [0.5, None]),
    ],
)
def test_labels(y, reading, expected):
    assert repr(read(parquet(a=[1, 2], y=y), PARQUET, reading).cells("y")) == repr(expected)


def test_logged_pulls():
    body = parquet(item=["red"], click=[True], when=[NOON], __index_level_0__=[7])
    assert rounds(body, PARQUET, BANDIT, map="arm:item,reward:click,time:when") == [
        {"arm": "red", "reward": 1, "time": "2024-03-01T12:00:00+00:00"}
    ]


def test_a_column_that_cannot_be_read_can_be_ignored():
    body = parquet(a=[1], key=pa.array([b"ab"], pa.binary(2)), blob=[b"\xff"], y=[1])
    assert 'column "key" holds "fixed_size_binary[2]"' in refusal(body, PARQUET).detail
    assert "cannot be read" in refusal(body, PARQUET, ignore="key").detail
    assert rounds(body, PARQUET, ignore="key,blob") == [{"y": 1, "x": {"a": 1}}]


def test_strings_inside_lists_and_structs_in_several_row_groups():
    tags = [[f"tag{row}", "all"] for row in range(7)]
    users = [{"name": f"user{row}", "tags": tags[row]} for row in range(7)]
    found = read(parquet(tags=tags, user=users, y=[1] * 7, row_group_size=2), PARQUET)
    assert found.cells("x") == [{"tags": t, "user": u} for t, u in zip(tags, users, strict=True)]


@pytest.mark.parametrize(("julian_day", "date"), [(5373484, "9999-12-31"), (2305448, "1600-01-01")])
def test_int96_times_far_from_the_present(julian_day, date):
    file, table = io.BytesIO(), pa.table({"a": [datetime.datetime(2000, 1, 1, 8)], "y": [1]})
    pq.write_table(table, file, compression="none", use_deprecated_int96_timestamps=True)
    # The day is put in by hand, as some versions of pyarrow cannot write it.
    body = file.getvalue().replace(struct.pack("<i", 2451545), struct.pack("<i", julian_day))
    assert read(body, PARQUET).cells("x") == [{"a": f"{date}T08:00:00+00:00"}]


def test_a_time_past_the_calendar_is_refused_by_its_column():
    body = parquet(end=pa.array([2**60], pa.timestamp("us")), y=[1])
    assert "'end' has a time outside the years" in refusal(body, PARQUET).detail


def test_columns_and_row_groups_are_weighed():
    wide = parquet(**{f"c{at}": [1] for at in range(500)})
    assert working_bytes(wide, PARQUET, Limits()) > 500 * 8000
    with pytest.raises(OverLimit):
        working_bytes(wide, PARQUET, Limits(max_unpacked_bytes=10**6))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (parquet(a=[1, 2], y=[1, 0.5]), 'Row 1 (counting from 0): the label "0.5" is a fraction'),
        (parquet(a=[1], y=[[1]]), "lists or structs"),
        (parquet(a=[1], b=[1]), "target="),
        (parquet(a=[], y=[]), "no rounds"),
        (parquet(a=[1], y=[1])[:-9], "cannot be read"),
        (b"a,y\n1,0\n", "cannot be read"),
    ],
    ids=range(6),
)
def test_refusals(body, cause):
    assert cause in refusal(body, PARQUET).detail


def test_a_small_file_of_many_values_is_refused_by_its_footer(monkeypatch):
    body = parquet(a=np.zeros(100_000), y=np.zeros(100_000))
    assert len(body) < 2000
    assert working_bytes(body, PARQUET, Limits()) > 2 * 8 * 100_000
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    for limit in ("max_unpacked_bytes", "max_batch_rows"):
        limits = Limits(**{limit: 99_999})
        assert refusal(body, PARQUET, replace(ANY_CLASS, limits=limits)).extra["limit"] == limit
        with pytest.raises(OverLimit):
            working_bytes(body, PARQUET, limits)


def test_a_repeated_string_is_weighed_as_often_as_it_is_held():
    long = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["x" * 10_000])
    reading = replace(ANY_CLASS, limits=Limits(max_unpacked_bytes=10**6))
    assert read(parquet(a=long, y=[1] * 2000), PARQUET, reading).count == 2000
    in_lists = pa.ListArray.from_arrays(np.arange(2001, dtype=np.int32), long)
    assert isinstance(refusal(parquet(a=in_lists, y=[1] * 2000), PARQUET, reading), OverLimit)


def test_strings_that_are_stored_as_differences():
    file = io.BytesIO()
    table = pa.table({"a": ["ab", "abc"], "y": [1, 0]})
    pq.write_table(table, file, use_dictionary=False, column_encoding={"a": "DELTA_BYTE_ARRAY"})
    assert read(file.getvalue(), PARQUET).cells("x") == [{"a": "ab"}, {"a": "abc"}]
