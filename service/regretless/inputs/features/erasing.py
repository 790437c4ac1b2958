"""Finding a field's value in events and among a session's features, so that it can be erased."""

from collections.abc import Iterator, Mapping
from typing import Any

from regretless.inputs.features import keys
from regretless.inputs.features.dictionary import Dictionary
from regretless.inputs.features.events import MOST_ENTRIES, category_of
from regretless.inputs.features.words import composed, words

Scalar = str | float | bool


def matches(x: Any, where: Mapping[str, Scalar]) -> bool:
    """Whether x holds each value in its field, alone or in a list, and learned from or not.

    Fields are dotted paths. Values are compared as categories are, so 7 matches "7".
    """
    return all(
        category_of(value) in map(category_of, _values_at(x, composed(field)))
        for field, value in where.items()
    )


def _values_at(node: Any, path: str | None) -> Iterator[Scalar]:
    if isinstance(node, list):
        for item in node:
            yield from _values_at(item, path)
    elif isinstance(node, dict):
        for name, member in node.items() if path is not None else ():
            name = composed(name)
            if name == path:
                yield from _values_at(member, None)
            elif path and path.startswith(f"{name}."):
                yield from _values_at(member, path[len(name) + 1 :])
    elif path is None and node is not None:
        yield node


def columns_named_by(dictionary: Dictionary, field: str, value: Scalar, reading: int) -> list[int]:
    """The columns of the value's category or tag in this field, and of its words there."""
    spelled = category_of(value)
    endings = [(keys.CATEGORY, spelled)]
    endings += [(keys.WORD, word) for word in words(spelled, reading, MOST_ENTRIES)]
    paths = [path for path in dictionary.values if composed(keys.title(path)) == composed(field)]
    named = (keys.under(path, *ending) for path in paths for ending in endings)
    return sorted(dictionary.columns[key] for key in named if key in dictionary.columns)


def without(dictionary: Dictionary, columns: list[int]) -> Dictionary:
    """A dictionary in which these columns have lost their keys, so that no x can reach them."""
    blanks = {column: ("", keys.ERASED, str(column)) for column in columns}
    return Dictionary(blanks.get(column, key) for column, key in enumerate(dictionary.keys))
