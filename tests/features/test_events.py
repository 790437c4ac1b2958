"""What one event becomes."""

import pytest
from pytest import approx

from regretless.errors import Invalid
from tests.features.spaces import UNKNOWNS, encode, new_space, read


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("x", "features"),
    [
        ({"user": {"age": 31, "tier": "gold"}}, {"user.age": 31, "user.tier=gold": 1}),
        ({"tags": ["New York", "b", "b", None]}, {"tags=New York": 1, "tags=b": 1}),
        ({"v": [0.5, 0, -2], "w": [[1], [2]]}, {"v.0": 0.5, "v.2": -2, "w.0.0": 1, "w.1.0": 2}),
        ({"c": [{"a": 1}, {"b": {"k": "x"}}]}, {"c.a": 1, "c.b.k=x": 1}),
        ({"c": [{"n": 2, "k": "x"}, {"n": 3, "k": "x"}, {"n": None}]}, {"c.n": 5, "c.k=x": 1}),
        ({"a": [], "b": {}, "c": 1}, {"c": 1}),
    ],
)
def test_objects_and_lists_are_flattened(x, features, version):
    assert read(new_space(version=version), x) == features


def test_paths_that_are_spelled_alike_are_different_features():
    space = new_space()
    for x in ({"a.0": 1}, {"a": [1]}, {"a": {"0": 1}}, {"a": {"b": "c"}}, {"a.b": "c"}):
        read(space, x)
    assert space.titles() == ["a.0", "a.0'", "a.0''", "a.b=c", "a.b=c'"]


def test_declared_fields_are_named_by_their_path_and_cover_what_is_below():
    space = new_space(categories=("zip", "u.ids"), text=("u.bio", "gone"), ignore=("gone", "m"))
    x = {"zip": 2134.0, "u": {"ids": [7, "7", True], "bio": "Hi hi"}, "gone": 1, "m": {"a": 1e99}}
    assert read(space, x) == {"zip=2134": 1, "u.ids=7": 1, "u.ids=true": 1, "u.bio:hi": 1}


@pytest.mark.parametrize(
    ("x", "detail"),
    [
        ({"u": {"v": [1, 1e31]}}, 'x["u"]["v"][1] is 1e+31'),
        ({"t": "yesterday"}, 'x["t"] is a time field'),
        ({"t": 1_750_000_000_000_000}, "or milliseconds"),
        ({"t": "1701011200000000"}, "or milliseconds"),
        ({"t": True}, 'x["t"] is a time field'),
        ({"v": [0] * (2**20 + 1)}, 'x["v"] takes this event past 1,048,576 features'),
        ({"n" * 1001: [1]}, "a path of over 1,000 characters"),
    ],
)
def test_a_bad_value_is_refused_by_its_path_and_row(x, detail):
    with pytest.raises(Invalid) as refusal:
        encode(new_space(time=("t",)), [{"ok": 1}, x])
    assert detail in refusal.value.detail
    assert refusal.value.row == 1


@pytest.mark.parametrize("moment", ["2026-01-01T06:00:00Z", 1_767_247_200, "1767247200"])
def test_a_time_is_its_trend_season_weekday_and_hour(moment):
    assert read(new_space(time=("t",)), {"t": moment}) == approx(
        {
            "t@trend": 365.25 / 365.2425,
            "t@season_cos": 1,
            "t@weekday=thu": 1,
            "t@hour_sin": 1,
            "t@hour_cos": 0,
            "t@hour=6": 1,
        }
    )


def test_the_hour_is_local_and_the_trend_is_not():
    found = read(new_space(time=("t",)), {"t": "2024-12-31T19:00:00-05:00"})
    assert {"t@hour=19", "t@weekday=tue"} < found.keys()
    assert "t@trend" not in found  # exactly 0: this is the start of 2025 in UTC


def test_only_an_auto_session_finds_dates_and_only_unmistakable_ones():
    x = {"d": "2025-07-02", "code": "20250702", "part": "2025-13-45"}
    assert read(new_space(), x).keys() == {"d=2025-07-02", "code=20250702", "part=2025-13-45"}
    found = read(new_space(UNKNOWNS, infer=True), x)
    assert found.pop("d@season_cos") == approx(-1, abs=1e-3)
    assert found.keys() == {
        *("d@trend", "d@season_sin", "d@weekday=wed", "code=20250702", "part=2025-13-45")
    }


def test_a_null_is_unknown_from_the_first_row_on():
    space = new_space(UNKNOWNS, normalize="unit")
    encode(space, [{"p": None, "q": 1}])
    assert read(space, {"p": 3, "q": 4}) == {"p": 0.6, "q": 0.8}
    assert space.titles() == ["p", "q"]
    assert read(space, {"p": None, "q": 4}) == {"p": None, "q": 1}


def test_a_null_is_absent_in_a_category_and_where_it_always_was():
    space = new_space(UNKNOWNS)
    assert [read(space, {"c": value}) for value in ("a", None)] == [{"c=a": 1}, {}]
    for space in (new_space(), new_space(UNKNOWNS, version=1)):
        assert [read(space, {"p": value}) for value in (2, None)] == [{"p": 2}, {}]


def test_a_string_is_a_number_only_in_a_field_that_has_held_numbers():
    space = new_space(UNKNOWNS, infer=True)
    encode(space, [{"v": 1, "zip": None}])
    assert read(space, {"v": " 2.5", "zip": "02134"}) == {"v": 2.5, "zip=02134": 1}
    for odd in ("n/a", "nan", "1e99", "1_0"):
        assert read(space, {"v": odd}) == {"v": None, f"v={odd}": 1}
    for space in (new_space(), new_space(UNKNOWNS, version=1)):
        assert [read(space, {"v": value}) for value in (1, "2.5")] == [{"v": 1}, {"v=2.5": 1}]


@pytest.mark.parametrize(
    ("text", "first_version", "second_version"),
    [
        ("免费iPhone领取", "免费iphone领取", "免 费 免费 iphone 领 取 领取"),
        ("クリック、ｸﾘｯｸ", "クリック ｸﾘｯｸ", "クリ リッ ック"),
        ("ไทยดี", "ไทยดี", "ไท ทย ยด ดี"),
        ("ok👍🏽👍❤️🇳🇴", "ok", "ok 👍 ❤ 🇳🇴"),
        (
            "\uff26\uff32\uff25\uff25 of\u00ad\ufb01ce",
            "\uff46\uff52\uff45\uff45 of \ufb01ce",
            "free office",
        ),
        ("안녕 세상, नमस्ते", "안녕 세상 नमस्ते", "안녕 세상 नमस्ते"),
    ],
)
def test_text_is_split_by_the_session_s_version(text, first_version, second_version):
    for version, expected in enumerate((first_version, second_version), 1):
        found = read(new_space(text=("t",), version=version), {"t": text})
        assert found.keys() == {f"t:{word}" for word in expected.split()}


@pytest.mark.parametrize(("version", "width"), [(1, 2), (2, 1)])
def test_a_name_in_two_unicode_forms_is_one_name_in_the_second_version(version, width):
    space = new_space(version=version)
    encode(space, [{"\u00e9": 1}, {"e\u0301": 1}])
    assert space.width == width
