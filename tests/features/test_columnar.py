"""Tables, batches and single events give the same columns and the same bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regretless.errors import Invalid, OverLimit
from regretless.features import columnar, named
from regretless.features.batch import Categories, NamedRows
from regretless.limits import Limits
from tests.features.spaces import LIMITS, PLAIN, UNKNOWNS, bits, encode, new_space

NUMBERS = st.sampled_from([None, 0, 1, 7, -2.5, 1e30, 1e-200])
STRINGS = st.sampled_from(
    [None, "a", "b c", "2.5", "\u00e9", "e\u0301", "2025-03-04T05:06", "免费"]
)
NESTED = st.recursive(
    NUMBERS | STRINGS | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
ANY_COLUMN = st.sampled_from([NUMBERS, STRINGS, NUMBERS | st.booleans()])
FIELDS = {
    "p": ANY_COLUMN,
    "e\u0301": ANY_COLUMN,
    "f": ANY_COLUMN,
    "zip": st.sampled_from([NUMBERS, STRINGS]),
    "text": st.just(STRINGS),
    "skip": ANY_COLUMN,
    "when": st.just(st.sampled_from([None, 0, 1.7e9])),
}
SETTINGS = st.fixed_dictionaries(
    {
        "needs": st.sampled_from([PLAIN, UNKNOWNS, UNKNOWNS]),
        "infer": st.booleans(),
        "normalize": st.sampled_from(["none", "unit"]),
        "intercept": st.booleans(),
        "hash_after": st.sampled_from([None, 2, 8, 16]),
        "version": st.sampled_from([1, 2, 2]),
    }
)
ROLES = {"categories": ("zip",), "text": ("text",), "ignore": ("skip",), "time": ("when",)}


@st.composite
def like_shaped(draw):
    names = draw(st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=4, unique=True))
    event = st.fixed_dictionaries({name: draw(FIELDS[name]) for name in names})
    return draw(st.lists(event, min_size=1, max_size=8))


EVENTS = st.lists(st.dictionaries(st.sampled_from("pf"), NESTED), min_size=1, max_size=4)


def table_of(xs, nulls):
    """Built apart from `columnar.as_table`, with its values out of order and one never used."""
    numbers, categories = [], {}
    for name in xs[0]:
        cells = [x[name] for x in xs]
        if all(cell is None or type(cell) in (int, float) for cell in cells):
            numbers.append(cells)
            continue
        values = [cell for cell in dict.fromkeys(reversed(cells)) if nulls or cell is not None]
        codes = [values.index(cell) if cell in values else -1 for cell in cells]
        categories[name] = Categories(np.array(codes, np.int32), values + values[-1:])
    matrix = np.array(numbers, float).reshape(len(numbers), len(xs)).T.copy()
    matrix.flags.writeable = False  # as it is when read from the log
    return NamedRows(list(xs[0]), matrix, categories, nulls)


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(named, "FEWEST_FOR_COLUMNS", 2)
        patch.setattr(named, "_BLOCK_ROWS", 5)
        yield


@settings(max_examples=150)
@given(SETTINGS, st.lists(like_shaped() | EVENTS, min_size=1, max_size=3), st.data())
@pytest.mark.slow
def test_every_route_agrees_with_single_events(chosen, batches, data):
    whole, single = new_space(**chosen, **ROLES), new_space(**chosen, **ROLES)
    for xs in batches:
        given_as, extend = xs, data.draw(st.sampled_from([True, True, False]))
        if xs[0] and all(x.keys() == xs[0].keys() and "[" not in str(x) for x in xs):
            flat = not any(isinstance(value, dict) for x in xs for value in x.values())
            if flat and data.draw(st.booleans()):
                given_as = table_of(xs, nulls=data.draw(st.booleans()))
                xs = [given_as.cell(row) for row in range(len(xs))]
        together = encode(whole, given_as, extend)
        apart = [encode(single, [x], extend) for x in xs]
        assert bits(together) == [bits(one)[0] for one in apart]
        assert together.widths == {row: one.width for row, one in enumerate(apart) if one.widths}
        assert whole.dump() == single.dump()
        assert all(len(set(columns)) == len(columns) for columns, _ in bits(together))
        if extend:  # a late label reads its x again, and must find every column there
            assert not encode(whole, xs).widths
        restored = new_space(**chosen, **ROLES)
        restored.restore(*whole.dump(), LIMITS)
        assert vars(restored.dictionary) == vars(whole.dictionary)
        whole = restored


def test_the_rules_run_once_for_each_distinct_value():
    space = new_space()
    xs = [{"n": row / 3, "c": "ab"[row % 2]} for row in range(100)]
    cells = columnar.find_cells(columnar.as_table(xs, space._reader), space._reader)
    assert cells.distinct == [(0, "c", "a"), (0, "n", 1.0), (1, "c", "b")]


@pytest.mark.parametrize("bad", [1e31, float("nan")])
def test_the_first_bad_number_is_named_as_it_is_in_a_single_event(bad):
    xs = [{"a": 1.0, "b": 2.0} for _ in range(9)]
    xs[6]["b"], xs[7]["a"] = bad, 1e40
    with pytest.raises(Invalid) as alone:
        encode(new_space(), [xs[6]])
    with pytest.raises(Invalid) as together:
        encode(new_space(), xs)
    assert (together.value.row, together.value.detail) == (6, alone.value.detail)


def test_a_batch_s_limit_counts_all_its_blocks():
    xs = [{"a": 1, "b": 2}] * 12
    encode(new_space(), xs, limits=Limits(max_batch_values=24))
    for batch in (xs, table_of(xs, nulls=False)):
        with pytest.raises(OverLimit, match="Features in the batch: 24"):
            encode(new_space(), batch, limits=Limits(max_batch_values=23))


def test_a_table_of_positions_is_the_sparse_form():
    table = table_of([{"2": 5, "0": None}, {"2": 0, "0": 1}], nulls=False)
    as_lists = encode(new_space(dimension=3), [[0, 0, 5], [1, 0, 0]])
    assert bits(encode(new_space(dimension=3), table)) == bits(as_lists)
