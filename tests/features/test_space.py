"""What a feature space remembers: its settings, its size, its warnings and its erasures."""

import pytest
from xxhash import xxh3_64

from regretless.errors import InvalidConfig
from regretless.features.batch import Batch
from regretless.features.config import Features, FeaturesSpec, resolve_features
from regretless.features.erasing import Where
from regretless.features.keys import stable_hash
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import Needs
from regretless.session import upgrades
from tests.features.spaces import LIMITS, PLAIN, UNKNOWNS, encode, new_space, read


def resolve(needs=PLAIN, **spec):
    return resolve_features(FeaturesSpec(**spec), needs, "it", LIMITS)


def test_every_learner_infers_and_hashes_and_its_settings_are_stored_whole():
    features = resolve(time=["t", "t"], ignore=["t"])
    assert features == Features(time=("t",), ignore=("t",), hash_after=32_768, infer=True)
    assert Features.from_stored(features.stored()) == features
    assert resolve(**features.document()) == features


@pytest.mark.parametrize(
    ("algorithm", "stored", "version", "infer"),
    [("logistic", {}, 1, False), ("ridge", {"reading": 2}, 2, False)]
    + [(f"auto_{kind}", {"reading": 2}, 2, True) for kind in ("classifier", "ranker")],
)
def test_settings_of_earlier_formats_keep_their_meaning(algorithm, stored, version, infer):
    released = {"dimension": None, "normalize": "unit", "intercept": True, "text": ["t"]}
    config = upgrades.config({"algorithm": algorithm, "features": released | stored})
    expected = Features(None, "unit", True, ("t",), infer=infer, version=version)
    assert Features.from_stored(config["features"]) == expected


@pytest.mark.parametrize(
    ("needs", "spec", "detail"),
    [
        (PLAIN, {"text": ["a"], "time": ["a"]}, "both features.text and features.time"),
        (PLAIN, {"dimension": 2, "ignore": ["0"]}, "features.ignore can only go with named"),
        (Needs(transforms=False), {"hash_after": 9}, "leave out features.hash_after"),
    ],
)
def test_settings_that_cannot_hold_are_refused(needs, spec, detail):
    with pytest.raises(InvalidConfig, match=detail):
        resolve(needs, **spec)


def test_a_flood_of_ids_stops_at_a_fixed_size_and_leaves_room_for_other_fields():
    space = new_space(hash_after=400)
    encode(space, [{"user": f"u{i}", "age": 1} for i in range(500)])
    assert space.width == 400 + 100
    size = space.nbytes
    assert not encode(space, [{"user": f"u{i}", "age": 1} for i in range(500, 2000)]).widths
    assert space.nbytes == size
    x = {"user": "u7", "age": 2, "country": "NO", "height": 3}
    assert read(space, x) == {"user=u7": 1, "age": 2, "country=NO": 1, "height": 3}
    encode(space, [{f"name{i}": 1} for i in range(500)])
    assert space.width == 400 + 100 + 100


def test_features_that_share_a_column_add_up():
    space = new_space(hash_after=1)
    assert read(space, {"a": 1, "b": 2, "c": 3, "d": 4}) == {"a": 1, "b": 2, "#0": 7}


def test_the_hash_is_xxh3_of_the_key_s_json_so_that_stored_models_stay_valid():
    assert stable_hash(("user", "=", "é")) == xxh3_64('["user","=","é"]'.encode()).intdigest()


@pytest.mark.parametrize(
    ("needs", "x", "extend", "warning"),
    [
        (PLAIN, {"Age": 30}, True, 'knows no feature of x, such as "Age"'),
        (PLAIN, {"city": "oslo"}, False, 'knows no feature of x, such as "city=oslo"'),
        (PLAIN, {"age": "30"}, True, '"age" has held numbers and now holds a string'),
        (UNKNOWNS, {"age": "30"}, True, '"age" has held numbers and now holds a string'),
        (None, {"age": "old"}, False, '"age" has held numbers and now holds a string'),
        (PLAIN, {"age": 1, "city": 47}, True, '"city" has held strings and now holds a number'),
        (None, {"age": "30"}, True, None),
        (None, {"age": None}, False, None),
        (PLAIN, {"city": "Rome"}, True, None),
        (PLAIN, {"age": 0, "new": 1}, False, None),
    ],
)
@pytest.mark.parametrize("count", [1, 200])
def test_a_likely_slip_is_warned_of(needs, x, extend, warning, count):
    space = new_space(needs) if needs else new_space(UNKNOWNS, infer=True)
    assert encode(space, [{"age": 41, "city": "Oslo"}]).warnings == {}
    said = encode(space, [x] * count, extend).warnings.get(0, [])
    assert [warning in sentence for sentence in said] == [True] * (warning is not None)


def test_a_new_label_that_is_nearly_an_old_one_is_warned_of():
    labels = Vocabulary(["spam", 0, "caf\u00e9"], growing=True)
    y = ["Spam ", "0", False, "cafe\u0301", "ham", "HAM.", "Spam ", 10, "-10", "spam"]
    warnings = labels.classes(Batch(len(y), {"y": y}), LIMITS).warnings
    assert list(warnings) == [0, 1, 2, 3, 5]
    assert 'new label "HAM.", which is nearly the label "ham"' in warnings[5][0]


def test_a_field_with_a_new_value_in_every_row_is_named():
    space = new_space(text=("body",))
    encode(space, [{"u": {"id": f"u{i}"}, "c": f"c{i % 50}", "body": f"w{i}"} for i in range(300)])
    (warning,) = space.warnings(300)
    assert warning.startswith('The field "u.id" has 300 values in 300 rounds')
    assert space.warnings(3000) == []


def test_the_way_out_of_the_model_limit_names_the_largest_field():
    space = new_space()
    encode(space, [{"c": "a", "u": {"id": f"u{i}"}} for i in range(30)])
    assert '"u.id" (30 values) in features.ignore, or a features.hash_after' in space.way_out()


def test_an_erased_value_leaves_no_trace_and_the_other_columns_stay():
    space = new_space(text=("note",))
    encode(space, [{"u": {"mail": name}, "note": name} for name in ("ann@x", "bob")])
    assert space.erase(Where({"u.mail": "ann@x"}, space.features))
    assert not space.erase(Where({"note": "ann@x"}, space.features))  # "x" may be anybody's word
    assert space.erase(Where({"note": "Ann"}, space.features))
    assert b"ann" not in space.dump()[1]
    assert dict(space.dictionary.titles()) == {"note:x": 1, "note:bob": 3, "u.mail=bob": 4}
    assert read(space, {"u": {"mail": "ann@x"}}, extend=False) == {}


def matches(x, where):
    return Where(where, new_space().features).rows([x]) == {0}


def test_an_event_matches_a_value_wherever_its_path_leads():
    x = {"u": [{"id": 7}, {"tags": ["e\u0301"]}], "a.b": True, "n": None}
    assert matches(x, {"u.id": "7", "u.tags": "\u00e9", "a.b": True})
    assert not any(matches(x, where) for where in ({"u": 7}, {"a.b": 1}, {"u.id": 7, "n": 0}))
    assert matches([5, 7], {"1": 7})
    assert not matches([5, 7], {"0": 7})


@pytest.mark.parametrize(
    "keys", [b'["a"]', b'["a","%","b"]', b"3", b'["","#","0"]\n"a"\n["","#","1"]']
)
def test_impossible_keys_are_not_restored(keys):
    with pytest.raises(ValueError):
        new_space().restore({"dimension": None, "named": True}, keys, LIMITS)
