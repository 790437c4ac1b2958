"""LIBSVM and NDJSON."""

from dataclasses import replace

import pytest

from regretless.errors import Malformed, UnknownField
from regretless.formats import LIBSVM, NDJSON, Reading
from regretless.limits import Limits
from tests.support.formats import ANY_CLASS, NUMBERS, read, refusal, rounds
from tests.support.needs import shared_data

POSITIONAL = Reading(labels=(-1, 1), dimension=3)
SVM = "# made by hand\n+1 qid:7 3:2.5 \t01:-1e-2 # note: 9:9\r\n\n-1.0\n"


def test_libsvm_indices_are_names():
    assert rounds(SVM, LIBSVM) == [{"x": {"3": 2.5, "1": -0.01}, "y": 1}, {"x": {}, "y": -1}]
    assert read(SVM.encode("utf-16"), LIBSVM).lines == [2, 4]


def test_libsvm_indices_are_positions_in_a_positional_session():
    indptr, indices, values, width = read(SVM, LIBSVM, POSITIONAL).columns["x"]
    assert (indptr.tolist(), indices.tolist()) == ([0, 2, 2], [0, 2])
    assert (values.tolist(), width) == ([-0.01, 2.5], 3)
    assert rounds("1 0:5\n", LIBSVM, POSITIONAL, index_base=0)[0]["x"] == {"0": 5}


def test_libsvm_labels_for_other_uses():
    assert read("0.5 1:1\n", LIBSVM, NUMBERS).cells("y") == [0.5]
    assert read("ham 1:1\n", LIBSVM, Reading(labels=("ham", "spam"))).cells("y") == ["ham"]
    predict = replace(ANY_CLASS, verb="predict", fields=frozenset({"x", "id"}))
    assert rounds("1 1:2\n1:3\n", LIBSVM, predict) == [{"x": {"1": 2}}, {"x": {"1": 3}}]


def test_a_very_long_libsvm_line():
    line = "1 " + " ".join(f"{index}:{index}" for index in range(30_000))
    assert rounds(line, LIBSVM)[0]["x"] == {str(index): index for index in range(30_000)}
    assert "index 5 appears twice" in refusal(line + " 5:1", LIBSVM).detail


@pytest.mark.parametrize(
    ("line", "reading", "cause"),
    [
        ("python 1:1", ANY_CLASS, '"python" is not a number'),
        ("1,2 1:1", ANY_CLASS, '"1,2" is not a number'),
        ("0.5 1:1", ANY_CLASS, "fraction"),
        ("1:1 2:1", ANY_CLASS, "no label"),
        ("1 1:1 1:2", ANY_CLASS, "twice"),
        *(
            (f"1 9:1 {pair}", ANY_CLASS, f'"{pair}" is not INDEX:VALUE')
            for pair in (
                "2",
                "2:",
                ":2",
                "a:2",
                "-2:1",
                "2:x",
                "2:1:1",
                "2:0,5",
                "2:nan",
                "2:1e999",
            )
        ),
        ("1 0:1", POSITIONAL, "index_base=0"),
        ("1 4:1", POSITIONAL, "3 features"),
    ],
)
def test_a_bad_libsvm_line_is_named(line, reading, cause):
    detail = refusal(f"1 1:1\n{line}\n", LIBSVM, reading).detail
    assert detail.startswith("Line 2: ")
    assert cause in detail


@pytest.mark.parametrize("name", ["heart_scale", "svmlight_classification.txt"])
def test_libsvm_agrees_with_scikit_learn(name):
    datasets = pytest.importorskip("sklearn.datasets")
    x, y = datasets.load_svmlight_file(shared_data(name), zero_based=False)
    batch = read(shared_data(name).read_bytes(), LIBSVM, Reading(dimension=x.shape[1]))
    ours = [part.tolist() for part in batch.columns["x"][:3]]
    assert ours == [x.indptr.tolist(), x.indices.tolist(), x.data.tolist()]
    assert batch.cells("y") == y.tolist()


def test_ndjson_is_one_request_a_line():
    body = '\ufeff{"x": [1], "y": "1"}\r\n\n{"id": "a", "y": true}\n{"x": {"t": "a\u2028b"}}'
    assert rounds(body, NDJSON) == [
        {"x": [1], "y": "1", "id": None},
        {"x": None, "y": True, "id": "a"},
        {"x": {"t": "a\u2028b"}, "y": None, "id": None},
    ]
    assert read(body, NDJSON).lines == [1, 3, 4]


def test_ndjson_of_flat_records():
    body = '{"a": 1, "x": 2, "note": 3, "Label": "ham"}\n{"x": [1, 2], "label": "spam"}'
    assert rounds(body, NDJSON, target="label", ignore="note") == [
        {"y": "ham", "x": {"a": 1, "x": 2}},
        {"y": "spam", "x": [1, 2]},
    ]


@pytest.mark.parametrize(
    ("line", "kind", "cause"),
    [
        ('{"x": [1', Malformed, "not valid JSON"),
        ('{"x": [NaN]}', Exception, "x[0] is NaN"),
        ("[", Exception, "one object on each line"),
        ("[1]", Exception, "not a JSON object"),
        ('{"label": 1}', UnknownField, '"label"'),
    ],
)
def test_a_bad_ndjson_line_is_named(line, kind, cause):
    problem = refusal('{"x": [1], "y": 1}\n' + line, NDJSON)
    assert isinstance(problem, kind)
    assert problem.detail.startswith("Line 2: ")
    assert cause in problem.detail


@pytest.mark.parametrize("limit", ["max_batch_rows", "max_batch_values"])
@pytest.mark.parametrize(("media_type", "line"), [(LIBSVM, "1 1:1\n"), (NDJSON, '{"x": [1]}\n')])
def test_limits_stop_the_reading(limit, media_type, line):
    reading = replace(ANY_CLASS, limits=Limits(**{limit: 2}))
    assert read(line * 2, media_type, reading).count == 2
    assert refusal(line * 3 + "never reached", media_type, reading).extra["limit"] == limit
