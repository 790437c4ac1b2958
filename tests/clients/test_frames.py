"""DataFrames and Series as they are, judged by what a real server receives and learns."""

import datetime
from decimal import Decimal

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regretless
import regretless_client as rc

FRAME = pd.DataFrame(
    {
        "amount": [12.5, np.nan],
        "count": pd.array([None, 3], "Int64"),
        "member": pd.array([True, None], "boolean"),
        "city": pd.array(["Oslo", None], "string"),
        "store": pd.Categorical([7, None]),
        "at": pd.to_datetime(["2025-03-04 17:30", None]),
        "local": pd.to_datetime([None, "2025-03-04 17:30+02:00"]),
        "wait": pd.to_timedelta(["90s", None]),
        "y": np.array([2, 4], np.float32),
    },
    index=["first", "second"],
)
EVENTS = [
    {"amount": 12.5, "member": True, "city": "Oslo", "store": "7", "wait": 90, "y": 2}
    | {"at": "2025-03-04T17:30:00+00:00"},
    {"count": 3, "local": "2025-03-04T17:30:00+02:00", "y": 4},
]


@pytest.fixture
def content_types():
    return []


@pytest.fixture
def new(shared_server, content_types):
    """Makes sessions, and notes the type of each batch sent to them."""

    class Noting(httpx.HTTPTransport):
        def handle_request(self, request):
            if request.url.path.endswith("/batch"):
                content_types.append(request.headers["Content-Type"])
            return super().handle_request(request)

    with rc.Client(shared_server.url, transport=Noting(verify=False)) as client:
        yield lambda algorithm="perceptron", **more: client.create_session(
            algorithm=algorithm, **more
        )


def received(session):
    return [{k: v for k, v in one.x.items() if v is not None} for one in session.rounds()]


@pytest.mark.slow
def test_every_kind_of_column_arrives_by_every_call(client):
    session, y = client.create_session(algorithm="perceptron"), pd.Series([1, -1], FRAME.index)
    session.learn(FRAME, y)
    session.update_batch(FRAME, y.to_frame())
    for row in range(2):
        session.update(FRAME.iloc[[row]], y.iloc[row])
    assert received(session) == EVENTS * 3


def test_a_row_as_a_series_keeps_its_names(new):
    session = new(features={"categories": ["store"]})
    session.update(FRAME.iloc[0], 1)
    session.learn((row, 1) for _, row in FRAME.iterrows())
    first = EVENTS[0] | {"store": 7}
    assert received(session) == [first, first, EVENTS[1]]
    assert session.predict(FRAME.iloc[0]).score == session.predict_batch(FRAME).score[0]


@pytest.mark.parametrize(
    ("extra", "sent_as"),
    [
        ({}, "parquet"),
        ({"code": ["007", "NA"], "flag": ["true", "1.5"], "Amount": [1, 2]}, "parquet"),
        ({"id": [1, 2]}, "json"),
        ({"padded": [" a", ""]}, "json"),
        ({"mixed": [1, "a"]}, "json"),
        ({"tags": [["a", "b"], []], "user": [{"age": np.nan}, {"age": 3}]}, "json"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else value,
)
def test_a_large_frame_teaches_what_its_rows_do(new, content_types, extra, sent_as):
    frame = pd.concat([FRAME.assign(**extra)] * 130)
    y, weight = pd.Categorical(["b", "a"] * 130), np.arange(260) % 3 + 1
    whole, by_rows = (new("logistic", features={"time": ["at"]}) for _ in range(2))
    assert whole.learn(frame, y, weight=weight).count == 260
    assert content_types[-1].endswith(sent_as)
    by_rows.learn(frame, y, weight=weight, batch_rows=100)
    assert content_types[-1].endswith("json")
    assert whole.model() == by_rows.model()
    assert whole.predict_batch(frame).scores[:2] == whole.predict_batch(frame[:2]).scores


def test_a_positional_session_takes_values_in_order(new):
    frame = pd.DataFrame({"b": [1.0, 0.0], "a": [0.0, 2.0]})
    session = new()
    session.update(frame.iloc[0], 1)  # a first Series of numbers makes it positional
    session.learn(frame[1:], [1])
    assert session.model().weights == [1, 2]
    assert session.predict_batch(frame).score == [1, 4]


def test_a_series_of_numbers_goes_by_name_once_a_frame_has(new):
    frame = pd.DataFrame({"b": [1.0], "a": [2.0]})
    session = new()
    session.learn(frame, [1])
    assert session.predict(frame.iloc[0][["a", "b"]]).score == 5


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize(
    ("columns", "y", "message"),
    [
        ({"a": [1, np.inf]}, [1, -1], r"x\[1\]\['a'\]"),
        ({"a": [1, 2]}, [1, np.nan], r"y\[1\]"),
        ({"a": [1, 2]}, pd.array([1, None], "Int64"), "y"),
        ({"a": [b"x", b"y"]}, [1, -1], "column 'a'"),
        ({1: [1, 2], "1": [1, 2]}, [1, -1], "2 columns are named '1'"),
    ],
)
def test_what_cannot_be_learned_is_named_and_nothing_is(new, rows, columns, y, message):
    session = new()
    frame, labels = (
        pd.concat([one] * (rows // 2)) for one in (pd.DataFrame(columns), pd.Series(y))
    )
    with pytest.raises((rc.Unsendable, rc.InvalidInput), match=message):
        session.learn(frame, labels)
    assert session.refresh().counter.rounds == 0


COLUMNS = {
    "amount": [12.5, float("nan"), None],
    "count": [None, 3, 4],
    "city": ["Oslo", None, "Rome"],
    "price": [Decimal("0.10"), None, Decimal("2.50")],
    "at": [datetime.datetime(2025, 3, 4, 17, 30), None, None],
    "wait": [datetime.timedelta(seconds=90), None, None],
    "tags": [["a", "b"], [], None],
    "user": [{"age": float("nan")}, {"age": 3.0}, None],
}
ROWS = [
    {"amount": 12.5, "city": "Oslo", "price": 0.1, "at": "2025-03-04T17:30:00+00:00", "wait": 90}
    | {"tags": ["a", "b"], "user": {"age": None}},
    {"count": 3, "tags": [], "user": {"age": 3}},
    {"count": 4, "city": "Rome", "price": 2.5},
]
LIBRARIES = [pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize("make", LIBRARIES)
def test_frames_of_polars_and_arrow_arrive_row_by_row(new, make):
    session, frame = new("logistic"), make(COLUMNS)
    others = make({"y": ["a", "b", "a"], "weight": [1, 2, 3], "id": ["p", "q", "r"]})
    session.learn(frame, others["y"], weight=others["weight"], batch_rows=2)
    session.update_batch(frame, others.select(["y"]), id=others["id"])
    for row in range(3):
        session.update(frame.slice(row, 1), others["y"][row])
    assert received(session) == ROWS * 3
    assert [one.y for one in session.rounds()] == ["a", "b", "a"] * 3
    assert session.predict_batch(frame.select(["amount", "count"])).count == 3


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_square_frame_is_not_transposed(new, make):
    session = new(features={"dimension": 2})
    session.learn(make({"b": [1.0, 0.0], "a": [5, 2]}), [1, -1])
    assert [one.x for one in session.rounds()] == [[1, 5], [0, 2]]


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_frame_of_candidates(new, make):
    ranking = new("auto_ranker").rank(make({"id": [7, 8], "topic": ["a", "b"]}), slots=2).ranking
    assert {slot.id for slot in ranking} == {7, 8}


@pytest.mark.parametrize("query", [pl.LazyFrame({"a": [1]}), pa.table({"a": [1]}).to_reader()])
def test_a_query_is_refused_by_name(new, query):
    with pytest.raises(rc.Unsendable, match=type(query).__name__):
        new().learn(query, [1])


@pytest.mark.parametrize("levels", [1, 2])
def test_a_frame_and_its_parquet_file_give_the_same_rounds(new, levels):
    local = pd.to_datetime(["2025-03-04 17:30", "2025-07-04 17:30"])
    frame = FRAME.drop(columns="y").assign(
        there=local.tz_localize("America/Los_Angeles").as_unit("ns"),
        size=pd.Categorical([1.0, 2.5]),
        user=[{"age": np.nan, "scores": [np.nan, 1.0]}, None],
        target=pd.Categorical([1, -1]),
    )
    frame, target = frame.rename_axis("customer"), "target"
    if levels == 2:
        frame, target = pd.concat({"all": frame}, axis=1), "all.target"
    by_client, by_file = new("logistic"), new("logistic")
    by_client.learn(frame.iloc[:, :-1], frame.iloc[:, -1])
    by_file.send_batch(frame.to_parquet(), "application/vnd.apache.parquet", target=target)
    assert received(by_file) == received(by_client)
    assert "2025-07-04T17:30:00-07:00" in received(by_file)[1].values()
    assert by_file.model() == by_client.model()


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_a_categorical_of_numbers_stays_one_in_later_calls(new, make, rows):
    stores = pd.Categorical([7, 12] * (rows // 2))
    frame = pd.DataFrame({'store, "no"': stores})
    for session in (new(), regretless.Model(algorithm="perceptron")):
        session.learn(make(frame), [1, -1] * (rows // 2))
        assert session.refresh().features["categories"] == list(frame)
        assert [session.predict({frame.columns[0]: n}).score for n in (7, 12)] == [1, -1]
