"""Named features by column, packed without Python touching each cell.

The rules of `events` and `assignment` run once for each distinct value of a column, in the order
in which the values first appear, which is the order in which row-by-row reading would meet them.
What a value becomes is kept as a template, and a kernel copies the templates into rows.
"""

from array import array
from collections.abc import Collection, Iterator
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.features.batch import Categories, NamedRows
from regretless.features.events import EventReader
from regretless.limits import MAX_MAGNITUDE

_NUMBERS = frozenset((int, float, NoneType))
_STRINGS = frozenset((str, NoneType))
_NUMBERS_AND_BOOLEANS = _NUMBERS | {bool}
_ANY_NUMBER = 1.0  # stands for every number of a column; the kernel puts in the row's own


class Cells(NamedTuple):
    """A table as templates. Template 0 is the absent cell, and i + 1 belongs to `distinct[i]`.

    distinct: (row, name, value), in order of first appearance.
    templates: each cell's template, with a row for each field in the order of their names.
    sources: for each field, its column in the table's numbers, or -1 where it has none.
    uses: how many cells have each template.
    """

    distinct: list[tuple[int, str, Any]]
    templates: NDArray[np.int32]
    sources: NDArray[np.int64]
    uses: NDArray[np.int64]


class _Field(NamedTuple):
    """A column's values that occur. `codes` is None where every row has the first of them."""

    codes: NDArray[Any] | None
    values: list[Any]
    source: int = -1


def as_table(xs: list[Any], reader: EventReader) -> NamedRows | None:
    """Flat objects that all have the same names, by column; None for anything else."""
    if set(map(type, xs)) != {dict} or len(set(map(len, xs))) != 1 or not xs[0]:
        return None
    names = list(xs[0])
    try:
        rows = list(map(itemgetter(*names), xs))
    except KeyError:
        return None
    flat = list(chain.from_iterable(rows)) if len(names) > 1 else rows
    numbers, categories = [], {}
    for at, name in enumerate(names):
        cells = flat[at :: len(names)]
        types = set(map(type, cells))
        if types <= _NUMBERS_AND_BOOLEANS and reader.spell(name) not in reader.roles:
            column = np.array(cells, float) if NoneType in types else np.array(array("d", cells))
            if np.isnan(column).sum() != (cells.count(None) if NoneType in types else 0):
                return None  # a NaN that was sent is an error, not a null
            numbers.append(column)
        elif types <= _STRINGS or types <= _NUMBERS:
            codes = {value: code for code, value in enumerate(dict.fromkeys(cells))}
            coded = np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
            categories[name] = Categories(coded, list(codes))
        else:
            return None
    matrix = np.stack(numbers, axis=1) if numbers else np.empty((len(xs), 0))
    return NamedRows(names, matrix, categories, nulls=True)


def suits_templates(table: NamedRows, reader: EventReader) -> bool:
    """Whether each value is read alike wherever it stands in its column. That fails where
    strings and numbers mix, because what "2.5" means depends on the rows above it."""
    types = (set(map(type, column.values)) for column in table.categories.values())
    distinct_names = len(set(map(reader.spell, table.names))) == len(table.names)
    return distinct_names and all(t <= _STRINGS or t <= _NUMBERS_AND_BOOLEANS for t in types)


def find_cells(table: NamedRows, reader: EventReader) -> Cells:
    count = len(table.numbers)
    declared = {name for name in table.names if reader.spell(name) in reader.roles}
    by_name = dict(_fields(table, declared))
    names = sorted(by_name, key=reader.spell)
    fields = [_split_nulls(by_name[name], count) for name in names]
    firsts = [_first_rows(field, count) for field in fields]
    appearances = sorted(
        (row, at, code)
        for at, rows in enumerate(firsts)
        for code, row in enumerate(rows.tolist())
        if row < count
    )
    # Code -1, an absent cell, finds the spare last entry and so template 0.
    template_of = [np.zeros(len(field.values) + 1, np.int32) for field in fields]
    for template, (_, at, code) in enumerate(appearances, 1):
        template_of[at][code] = template
    templates = np.empty((len(fields), count), np.int32)
    uses = np.zeros(len(appearances) + 1, np.int64)
    for field, numbering, cells in zip(fields, template_of, templates, strict=True):
        if field.codes is None:
            cells[:], uses[numbering[0]] = numbering[0], count
        else:
            cells[:] = numbering[field.codes]
            np.add.at(uses, cells, 1)
    distinct = [(row, names[at], fields[at].values[code]) for row, at, code in appearances]
    return Cells(distinct, templates, np.array([f.source for f in fields], np.int64), uses)


def _fields(table: NamedRows, declared: Collection[str]) -> Iterator[tuple[str, _Field]]:
    for name, column in table.categories.items():
        yield name, _Field(*column)
    numbers = table.numbers
    usual: Any = np.full(numbers.shape[1], True)
    if not (numbers.min(initial=0) >= -MAX_MAGNITUDE and numbers.max(initial=0) <= MAX_MAGNITUDE):
        usual = (np.abs(numbers) <= MAX_MAGNITUDE).all(axis=0)  # NaN fails either test
    for source, name in enumerate(table.number_names):
        if usual[source] and name not in declared:
            yield name, _Field(None, [_ANY_NUMBER], source)
            continue
        cells = np.ascontiguousarray(numbers[:, source])
        if name in declared:
            distinct, codes = np.unique(cells, return_inverse=True)
            values, source = distinct.tolist(), -1
        else:  # the first number out of range has a value of its own, for the rules to refuse
            codes = (np.abs(cells) > MAX_MAGNITUDE).astype(np.int32)
            values = [_ANY_NUMBER, cells[codes.argmax()].item()]
        codes[np.isnan(cells)] = len(values) if table.nulls else -1
        yield name, _Field(codes, [*values, None], source)


def _first_rows(field: _Field, count: int) -> NDArray[np.int64]:
    """The row at which each value first appears, or `count` if it never does."""
    if field.codes is None:
        return np.zeros(1, np.int64)
    rows = np.full(len(field.values) + 1, count)
    np.minimum.at(rows, field.codes, np.arange(count))
    return rows[:-1]


def _split_nulls(field: _Field, count: int) -> _Field:
    """Where a null goes depends on what its field has held, so after each new value the next
    null counts as a new value too."""
    if field.codes is None or None not in field.values:
        return field
    is_null = np.array([value is None for value in field.values] + [False])
    rows = np.flatnonzero(is_null[field.codes])
    news = np.sort(_first_rows(field, count)[~is_null[:-1]])
    codes = field.codes.copy()
    codes[rows] = len(field.values) + np.searchsorted(news, rows)
    return _Field(codes, field.values + [None] * (len(news) + 1), field.source)
