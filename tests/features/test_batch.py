"""Named features stored by column stand for the same JSON however they are cut or stored."""

from dataclasses import replace

import numpy as np
import orjson
import pytest

from regretless.features.batch import Batch, Categories, NamedRows

TABLE = NamedRows(
    ["town", "age", "paid", "size"],
    np.array([[31, 0.5], [np.nan, 0], [45, np.nan]]),
    {
        "town": Categories(np.array([1, -1, 0], np.int32), ["Bern", "Rome"]),
        "paid": Categories(np.array([0, 1, 0], np.int32), [True, 2.0]),
    },
)
XS = [
    {"town": "Rome", "age": 31.0, "paid": True, "size": 0.5},
    {"paid": 2.0, "size": 0.0},
    {"town": "Bern", "age": 45.0, "paid": True},
]


def test_cells_are_what_single_calls_carry():
    batch = Batch(3, {"x": TABLE})
    assert repr(batch.cells("x")) == repr(XS)
    assert batch.select([2, 1, 2]).cells("x") == [XS[2], XS[1], XS[2]]
    assert batch.between(0, 2).cells("x") == XS[:2]
    assert replace(TABLE, nulls=True).cell(1) == XS[1] | {"age": None}


def test_a_part_keeps_only_the_values_that_it_uses():
    assert TABLE.take(slice(0, 2)).categories["town"].values == ["Rome"]


@pytest.mark.parametrize("table", [TABLE, NamedRows(["a"], np.ones((3, 1)), {}, nulls=True)])
def test_the_plain_form_is_read_back(table):
    header, arrays = table.to_plain()
    restored = NamedRows.from_plain(orjson.loads(orjson.dumps(header)), arrays)
    assert repr(Batch(3, {"x": restored}).cells("x")) == repr(Batch(3, {"x": table}).cells("x"))


@pytest.mark.parametrize(
    "damage",
    [
        {"names": ["town", "age", "paid"]},
        {"names": ["town", "age", "paid", "age"]},
        {"names": ["city", "age", "paid", "size"]},
        {"values": {"town": ["Bern"], "paid": [True, 2.0]}},
    ],
)
def test_a_plain_form_that_does_not_fit_is_refused(damage):
    header, arrays = TABLE.to_plain()
    with pytest.raises(ValueError, match="do not fit"):
        NamedRows.from_plain(header | damage, arrays)
