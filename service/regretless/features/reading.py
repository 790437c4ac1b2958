"""What the reader of a file needs to know of the session that it is for."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from regretless.features.batch import DateOrder
from regretless.fields import Verb
from regretless.learners.base import Label
from regretless.limits import Limits


@dataclass(frozen=True)
class Reading:
    """The call and the session that a file is read for.

    fields: those that the verb takes in this session.
    reads: the learner's `Needs.reads`.
    labels: the classes so far, or None where `y` is a number. `open_labels` allows more.
    kind_of: how the session has seen a named feature so far, if at all.
    names: every name that `kind_of` knows, to match a header in another letter case.
    categories, times, ignored, dates: the session's `features` of those names.
    windowed: the fields that its windows read, which must reach it even if they are ignored.
    by_arrival: whether it has windows and no clock.
    nulls: whether a table's empty cell is a null, and not a name left out.
    """

    verb: Verb = "update"
    fields: frozenset[str] = frozenset({"x", "y", "id"})
    reads: str = "features"
    labels: Sequence[Label] | None = None
    open_labels: bool = False
    arms: Sequence[Label] = ()
    dimension: int | None = None
    text: frozenset[str] = frozenset()
    kind_of: Callable[[str], Literal["number", "category", "time"] | None] = lambda name: None
    limits: Limits = field(default_factory=Limits)
    names: Collection[str] = ()
    categories: frozenset[str] = frozenset()
    times: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()
    windowed: frozenset[str] = frozenset()
    by_arrival: bool = False
    dates: DateOrder | None = None
    nulls: bool = False
