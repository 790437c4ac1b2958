"""What a table suggests for a new session, as `regretless stream` and the dashboard choose it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from regretless.features.vocabulary import likeness
from regretless.learners.base import Label

FEW = 20  # rows or classes, of which nothing can be said
_MOST_NUMBERED_CLASSES = 10
_MOST_NAMED_AS_CLASSES = 1000  # where the column's name or the format speaks for classes
_MOST_IN_DOUBT = 100
_ROWS_IN_A_CLASS = 5
_LIKE_CLASSES = re.compile(r"(?i)class|label|categor|\b(type|code|id|kind|group|digit|cluster)\b")
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[Dd]$")
_LIKE_A_TIME = re.compile(
    r"(?i)time|date|\b(t|step|tick|period|epoch|year|quarter|month|week|day|hour|minute|second)s?\b"
)
_YEARS = range(1800, 2200)
_YES = ("1", "yes", "y", "t", "+", "pos", "positive", "ja", "j", "oui", "si", "s\u00ed", "sim")
_NO = ("0", "-1", "no", "n", "f", "-", "neg", "negative", "nein", "nee", "non", "n\u00e3o")


class Task(NamedTuple):
    """Whether a target holds classes or amounts, and whether it could well be the other."""

    classifies: bool
    in_doubt: bool = False

    @property
    def algorithm(self) -> str:
        return "auto_classifier" if self.classifies else "auto_regressor"


def task_of(targets: Counter[Any], name: str) -> Task:
    """`targets` counts the column's values, and `name` is the column's."""
    numbers = {y: count for y, count in targets.items() if type(y) in (int, float)}
    rows, distinct = sum(numbers.values()), len(numbers)
    if 2 * rows <= targets.total():
        return Task(classifies=True)
    if any(y % 1 for y in numbers):
        return Task(classifies=False)
    if distinct <= 2:
        return Task(classifies=True, in_doubt=max(map(abs, numbers)) > 2)
    repeat = rows >= _ROWS_IN_A_CLASS * distinct
    count_up = min(numbers) in (-1, 0, 1) and max(numbers) - min(numbers) < 2 * distinct
    if _LIKE_CLASSES.search(name.replace("_", " ")):
        classifies = distinct <= _MOST_NAMED_AS_CLASSES and (repeat or count_up)
    else:
        classifies = distinct <= _MOST_NUMBERED_CLASSES and (repeat or count_up)
    return Task(classifies, in_doubt=classifies or distinct <= _MOST_IN_DOUBT)


def in_order(labels: Sequence[tuple[Label, int]]) -> list[Label]:
    """Labels, given with their counts, as a session declares them: sorted, unless there are two.

    Then the second is the positive one: that which says yes, or else the rarer.
    """
    counted = sorted(labels, key=lambda one: (type(one[0]).__name__, one[0]))
    if len(counted) == 2:
        words = [likeness(label) for label, _ in counted]
        if words[0] in _YES and words[1] in _NO:
            counted.reverse()
        elif not (words[0] in _NO and words[1] in _YES):
            counted.sort(key=lambda one: -one[1])
    return [label for label, _ in counted]


def is_row_number(name: str, values: Sequence[Any]) -> bool:
    """Whether a column's first values only count the rows, perhaps with gaps. A count of days or
    years is a measure, and a column named id is a key whatever it holds."""
    if name.lower() == "id":
        return True
    if len(values) < FEW or not all(type(v) in (int, float) and v % 1 == 0 for v in values):
        return False
    steps = [after - before for before, after in pairwise(values)]
    if _LIKE_AN_ID.search(name):
        return all(step > 0 for step in steps)
    is_time = _LIKE_A_TIME.search(name.replace("_", " ")) or int(values[0]) in _YEARS
    return min(steps) > 0 and 2 * steps.count(1) > len(steps) and not is_time
