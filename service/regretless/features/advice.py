"""What to tell a user about fields that make a model grow without end, or that never come."""

from collections import Counter
from collections.abc import Iterable

from regretless.errors import show
from regretless.features import keys
from regretless.features.dictionary import VALUE_MARKS, Dictionary
from regretless.features.keys import Field, Key

_FEWEST_ROUNDS = 200  # before this, most values of any large category are new
_NEARLY_ALL = 0.9
_MOST_SENTENCES = 8


def way_out(dictionary: Dictionary | None, new_keys: Iterable[Key]) -> str:
    """The advice in the refusal of a model that is too large."""
    if dictionary is None:
        return "Use fewer features, classes or arms, or a lighter algorithm"
    counts = Counter(dictionary.values)
    counts.update(keys.field_of(key) for key in new_keys if keys.mark_of(key) in VALUE_MARKS)
    ignore = "features.ignore"
    for field, count in counts.most_common(1):
        ignore = f"{show(keys.title(field))} ({count:,} values) in features.ignore"
    return (
        f'To go on, POST /fork with "replace": true and {ignore}, or a features.hash_after that '
        "stops the model growing. Otherwise use fewer classes or arms or a lighter algorithm"
    )


def id_warnings(
    dictionary: Dictionary, rounds: int, hash_after: int | None, text: Iterable[str]
) -> list[str]:
    """Sentences on the fields that bring a new value nearly every round."""
    sentences = []
    for field, count in dictionary.values.items():
        if count < _NEARLY_ALL * _FEWEST_ROUNDS or _is_within(field, text):
            continue
        name = show(keys.title(field))
        if rounds >= _FEWEST_ROUNDS and count >= _NEARLY_ALL * rounds:
            sentences.append(
                f"The field {name} has {count:,} values in {rounds:,} rounds, so it teaches "
                "little and makes the model grow. Fork with it in features.ignore if it is an "
                "id, features.time if it is a date, or features.text if it is prose."
            )
        elif dictionary.hashed and hash_after and count >= hash_after / 2:
            sentences.append(
                f"The field {name} took {count:,} columns, and its new values now share hashed "
                "ones. If it is an id that seldom repeats, fork with it in features.ignore."
            )
    return sentences[:_MOST_SENTENCES]


def unseen_texts(dictionary: Dictionary, rounds: int, embedded: Iterable[str]) -> list[str]:
    """Sentences on the embedded fields that have had no word. Hashed words would leave no trace."""
    return [
        f"No round has had text in the field {show(name)}, so features.embed reads nothing there."
        for name in (embedded if rounds >= _FEWEST_ROUNDS and not dictionary.hashed else ())
        if not any(_is_within(field, [name]) for field in dictionary.values)
    ]


def _is_within(field: Field, names: Iterable[str]) -> bool:
    path = keys.title(field) + keys.MEMBER
    return any(path.startswith(name + keys.MEMBER) for name in names)
