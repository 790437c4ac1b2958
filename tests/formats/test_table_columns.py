"""What each column of a table becomes."""

from dataclasses import replace

import pytest

from regretless.errors import OverLimit
from regretless.formats import CSV, NDJSON, NPZ, FileOptions, Reading, text
from regretless.formats.body_size import working_bytes
from regretless.formats.table.text_table import Delimited
from regretless.limits import Limits
from tests.support.files import npz
from tests.support.formats import ANY_CLASS, BANDIT, NUMBERS, read, refusal, rounds


def column(*cells):
    return "a,y\n" + "".join(f"{cell},1\n" for cell in cells)


def values(*cells, **kwargs):
    return [request["x"].get("a") for request in rounds(column(*cells), **kwargs)]


def labels(*cells, **kwargs):
    return read("a,y\n" + "".join(f"1,{cell}\n" for cell in cells), **kwargs).cells("y")


def knowing(kind):
    return replace(ANY_CLASS, kind_of={"a": kind}.get)


def test_numbers_booleans_and_gaps():
    cells = ("1e3", "+.5", "7.", "", "NA", "n/a", "NaN", "?", "TRUE", "false")
    assert repr(values(*cells)) == repr([1000.0, 0.5, 7.0, *[None] * 5, True, False])


def test_a_marker_among_categories_is_a_category():
    assert values("FR", "NA", "", "DE") == ["FR", "NA", None, "DE"]


@pytest.mark.parametrize("stray", ["oops", "12 kg", "$5-$9", "(5", "1_000", "0x10", "1.2.3"])
def test_a_stray_word_among_numbers_is_refused(stray):
    detail = refusal(column(1, 2, stray, 4)).detail
    assert detail.startswith("Line 4: ")
    assert stray in detail
    assert "categories=a" in detail


@pytest.mark.parametrize("cell", ["'5", "inf", "1e999", "\uff15"])
def test_numbers_that_cannot_be_read_never_become_categories(cell):
    assert refusal(column(cell, cell)).detail.startswith("Line 2: ")


def test_a_stray_word_is_found_far_down_a_long_column():
    assert refusal(column(*(n / 8 for n in range(20_000)), "oops")).extra["line"] == 20_002


def test_one_word_in_most_rows_does_not_make_a_category():
    assert "unknown" in refusal(column(1, 2, *["unknown"] * 5)).detail


def test_a_number_among_many_words_is_a_category():
    assert values("red", "blue", "007") == ["red", "blue", "007"]


def test_categories_says_that_a_mixed_column_is_one():
    assert values("2", "3", "5more", categories="A") == ["2", "3", "5more"]
    assert values("01234", categories="a", reading=knowing("number")) == ["01234"]


def test_a_column_keeps_its_kind_from_earlier_batches():
    assert "oops" in refusal(column("oops"), reading=knowing("number")).detail
    assert values("2", "NA", reading=knowing("category")) == ["2", "NA"]


def test_a_text_field_is_left_as_it_is():
    reading = replace(ANY_CLASS, text=frozenset({"a"}))
    assert values("645", "NA", "true", "", reading=reading) == ["645", "NA", "true", None]


@pytest.mark.parametrize(
    ("declared", "cells", "expected"),
    [
        ((-1, 1), ["+1", "1.0", "1", "-1", "1.000e+00", "01"], [1, 1, 1, -1, 1, 1]),
        (("1", "2"), ["1", "2.0"], ["1", "2"]),
        (("1", 1), ["1", "+1"], ["1", 1]),
        ((False, True), ["TRUE", "false", "1"], [True, False, 1]),
        (("ham", "spam"), ["Spam", "eggs", ""], ["spam", "eggs", None]),
    ],
)
def test_cells_match_declared_labels_by_text(declared, cells, expected):
    assert repr(labels(*cells, reading=Reading(labels=declared))) == repr(expected)


def test_an_undeclared_label_has_one_type_whatever_surrounds_it():
    cells = ["3", "+4", "5.0", "007", "true", "cat", "9007199254740993", "1e30"]
    expected = [3, 4, 5, "007", True, "cat", 9007199254740993, "1e30"]
    assert repr(labels(*cells, categories="y")) == repr(expected)
    assert repr([labels(cell)[0] for cell in cells]) == repr(expected)


@pytest.mark.parametrize(
    ("known", "cells", "cause"),
    [
        ((), ["0", "1", "oops"], "word among numbers"),
        ((0, 1), ["oops"], "word among numbers"),
        ((), ["ham", "spam", "NA"], "missing"),
        ((), ["1", "0.25"], "ridge"),
        ((), ["ham", "spam", "Ham"], "nearly the same"),
        (("ham",), ["ham."], "nearly the same"),
    ],
)
def test_a_slip_does_not_become_a_new_class(known, cells, cause):
    reading = replace(ANY_CLASS, labels=known)
    body = "a,y\n" + "".join(f"1,{cell}\n" for cell in cells)
    problem = refusal(body, reading=reading)
    assert cause in problem.detail
    assert problem.extra["line"] == len(cells) + 1
    assert read(body, reading=reading, categories="y").count == len(cells)


def test_labels_that_differ_only_in_unicode_form_are_one():
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    assert labels(decomposed, composed) == [composed] * 2
    for is_open in (False, True):
        stored = Reading(labels=(decomposed, "tea"), open_labels=is_open)
        assert labels(decomposed, composed, reading=stored) == [decomposed] * 2
        assert read(f'{{"y": "{composed}"}}', NDJSON, stored).cells("y") == [decomposed]
        assert read(npz(x=[1], y=[composed]), NPZ, stored).cells("y") == [decomposed]
    both = Reading(labels=(decomposed, composed))
    assert labels(decomposed, composed, reading=both) == [decomposed, composed]


def test_a_weight_comes_only_through_map():
    reading = replace(ANY_CLASS, fields=ANY_CLASS.fields | {"weight"})
    body = "a,weight,y\n2,70,1\n"
    assert rounds(body, reading=reading) == [{"y": 1, "x": {"a": 2, "weight": 70}}]
    mapped = rounds(body, reading=reading, map="weight:weight")
    assert mapped == [{"y": 1, "weight": 70, "x": {"a": 2}}]
    assert rounds(npz(x=[2], y=[1], weight=[70]), NPZ, reading) == [{"x": [2], "y": 1}]


def test_the_sessions_features_say_how_a_column_is_read():
    a = frozenset({"a"})
    assert values("02134", reading=replace(ANY_CLASS, categories=a)) == ["02134"]
    assert values(1, 2, "oops", reading=replace(ANY_CLASS, ignored=a)) == ["1", "2", "oops"]
    found = read("a,t,y\n1,x,1\nNA,,1\n", reading=replace(ANY_CLASS, nulls=True)).cells("x")
    assert found == [{"a": 1, "t": "x"}, {"a": None, "t": None}]


def test_numbers_are_rounded_as_python_rounds_them():
    cells = ["0.1", "9007199254740993", "2.2250738585072011e-308", "5e-324", "1e23", "-0", "1e-999"]
    assert repr(values(*cells)) == repr(list(map(float, cells)))
    assert repr(values("NA", *cells)[1:]) == repr(list(map(float, cells)))


@pytest.mark.parametrize("cell", ["inf", "1e999", "nan(1)", "0x10"])
def test_what_only_a_parser_takes_for_a_number_is_refused_far_down(cell):
    assert refusal(column(*range(100), cell)).extra["line"] == 102


def test_a_numeric_target():
    assert labels("0.5", "2", "", reading=NUMBERS) == [0.5, 2, None]
    assert "Line 2" in refusal("a,y\n1,high\n", reading=NUMBERS).detail


def test_a_column_named_y_is_a_feature_beside_a_target():
    assert rounds("x,y,label\n1,2,0\n", target="label") == [{"y": 0, "x": {"x": 1, "y": 2}}]


@pytest.mark.parametrize(("body", "target"), [("a,y\n1,0\n", None), ("a,b\n1,0\n", "b")])
def test_a_file_to_learn_from_can_be_predicted(body, target):
    reading = replace(ANY_CLASS, verb="predict", fields=frozenset({"x", "id"}))
    assert rounds(body, reading=reading, target=target) == [{"x": {"a": 1}}]


def test_a_column_named_id_must_be_explained():
    body = "ID,a,y\n007,2,1\n"
    assert "map=id:ID" in refusal(body).detail
    assert rounds(body, map="id:id") == [{"id": "007", "y": 1, "x": {"a": 2}}]
    assert rounds(body, ignore="id") == [{"y": 1, "x": {"a": 2}}]
    assert rounds(body, categories="id") == [{"y": 1, "x": {"ID": "007", "a": 2}}]


def test_an_id_with_nothing_but_feedback_settles_a_round():
    assert rounds("id,y\n007,1\n") == [{"y": 1, "id": "007"}]
    assert rounds("id,reward\n007,1\n", reading=BANDIT) == [{"reward": 1, "id": "007"}]


def test_logged_pulls():
    body = "item;click;p;when;age\n1,0;1;0,25;2019-11-24 00:03:13+00:00;30\nred;0;;1574553793;\n"
    mapping = "arm:item,reward:click,probability:p,time:when"
    first = {"arm": 1, "reward": 1, "probability": 0.25, "time": "2019-11-24T00:03:13+00:00"}
    second = {"arm": "red", "reward": 0, "probability": None, "time": 1574553793, "x": {}}
    assert rounds(body, reading=BANDIT, map=mapping) == [first | {"x": {"age": 30}}, second]
    assert rounds("Arm,Reward,probability\n0,1,0.5\n", reading=BANDIT) == [
        {"arm": 0, "reward": 1, "probability": 0.5}
    ]


def test_points_votes_and_forecasts():
    point = Reading(reads="point", labels=(0, 1))
    assert repr(read("x,y\n3,1\n4.0,0\n", reading=point).cells("x")) == "[3, 4]"
    assert "ignore=" in refusal("a,b,y\n3,4,1\n", reading=point).detail
    votes = Reading(reads="votes", labels=("no", "yes"))
    assert rounds("ann,bo,y\nYes,no,yes\n", reading=votes)[0]["x"] == {"ann": "yes", "bo": "no"}
    assert "not a number" in refusal("ann,y\nhigh,1\n", reading=Reading(reads="forecasts")).detail


def test_remaining_columns_can_fill_another_vector():
    hedge = Reading(fields=frozenset({"x", "y", "id", "losses"}), reads="forecasts")
    assert rounds("a,b\n1,2\n", reading=hedge, map="losses:*") == [{"losses": {"a": 1, "b": 2}}]
    descent = Reading(fields=frozenset({"id", "gradient"}), dimension=2)
    assert rounds("a,b\n1,2\n", reading=descent) == [{"gradient": [1, 2]}]


def test_a_positional_session_takes_columns_in_order_only_when_told():
    reading = replace(ANY_CLASS, dimension=2)
    assert "positional" in refusal("b,a,y\n1,2,0\n", reading=reading).detail
    assert rounds("b,a,y\n1,2,0\n", reading=reading, map="x:*") == [{"y": 0, "x": [1, 2]}]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "z"}, 'no column "z". The columns are "a", "b", "y"'),
        ({"ignore": "a,z"}, 'no column "z"'),
        ({"map": "y"}, "FIELD:COLUMN"),
        ({"map": "arm:a"}, 'no field "arm"'),
        ({"map": "x:a"}, "one column cannot fill x"),
        ({"map": "y:a", "target": "b"}, "two columns"),
    ],
)
def test_wrong_options(options, cause):
    assert cause in refusal("a,b,y\n1,2,0\n", **options).detail


def test_a_name_in_an_option_may_hold_a_comma():
    body = '"kg, net",b,c,y\n1,2,3,0\n'
    assert rounds(body, ignore="kg, net")[0]["x"] == {"b": 2, "c": 3}
    assert rounds(body, ignore='"kg, net",b')[0]["x"] == {"c": 3}


@pytest.mark.parametrize(
    ("limit", "needed"), [("max_batch_rows", 3), ("max_batch_values", 5), ("max_features", 2)]
)
def test_limits(limit, needed):
    body = "a,b,y\n1,2,0\n3,,1\n5,6,0\n"
    assert read(body, reading=replace(ANY_CLASS, limits=Limits(**{limit: needed}))).count == 3
    problem = refusal(body, reading=replace(ANY_CLASS, limits=Limits(**{limit: needed - 1})))
    assert isinstance(problem, OverLimit)
    assert problem.extra["limit"] == limit


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_wide_table_is_weighed_by_its_columns_and_read_in_few_grids(quote, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    names = [f"é{at}" for at in range(1100)]
    rows = [[*names, "y"], *([*map(str, range(row, row + 1100)), "a"] for row in range(4))]
    body = "".join(",".join(quote + c + quote for c in row) + "\n" for row in rows).encode()
    assert working_bytes(body, CSV, Limits()) > 1100 * 2000
    file = text.Text.of(body, None, Limits())
    [grid] = Delimited(file, ",", FileOptions(), ANY_CLASS).parts()
    assert len(list(file.blocks())) > 3
    assert grid.places.tolist() == [2, 3, 4, 5]
    assert read(body).cells("x")[3] == dict(zip(names, range(3, 1103), strict=True))
