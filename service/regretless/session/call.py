"""A call to a verb, and the plan that checking it gives."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson

from regretless.errors import Forbidden, Problem, UnknownRound, show
from regretless.features.batch import Batch, Column
from regretless.features.space import Encoded
from regretless.limits import UNLIMITED, Limits
from regretless.session.counter import Counter

Answers = dict[str, list[Any]]  # a reply's fields, each with an entry for every round


class Call(NamedTuple):
    """A batch of at least one round.

    ids: checked, or None where the batch has none. Only summed rewards may repeat one.
    rows: whether the answers are wanted.
    counters: if given, verbs that change the counter add to it the counter after each row.
    """

    batch: Batch
    ids: list[str | None] | None
    now: float
    limits: Limits
    rows: bool = True
    counters: list[Counter] | None = None

    @property
    def accepted(self) -> bool:
        """Whether it was accepted once already, so that no limit or later check may refuse it."""
        return self.limits is UNLIMITED


class Plan(NamedTuple):
    """A call that has passed every check. `change` carries it out, and cannot be refused.

    encoded: the features that it stores, whose new names the session adopts first.
    """

    change: Callable[[], Answers]
    encoded: Encoded | None = None


@contextmanager
def among(rows: Sequence[int]) -> Iterator[None]:
    """Report a problem in a selection of a batch's rows by its row in the whole."""
    try:
        yield
    except Problem as problem:
        if problem.row is not None:
            problem.row = rows[problem.row]
        raise


def as_batch(fields: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> Batch:
    columns: dict[str, Column] = dict(zip(fields, map(list, zip(*rows, strict=True)), strict=True))
    return Batch(len(rows), columns)


def warnings_by_row(count: int, *found: Mapping[int, list[str]]) -> Answers:
    """The answer `warnings`, if any row has some."""
    if not any(found):
        return {}
    listed: list[Any] = [None] * count
    for by_row in found:
        for row, sentences in by_row.items():
            listed[row] = [*(listed[row] or ()), *sentences]
    return {"warnings": listed}


def unknown_round(round_id: str | None, advice: str, row: int | None = None) -> UnknownRound:
    return UnknownRound(
        f"No open round has the id {show(round_id)}: it was never opened, or has been forgotten. "
        f"{advice}",
        row=row,
    )


def read_only_refusal() -> Forbidden:
    return Forbidden(
        "This key may only read, and a predict with an id opens a round; leave out the id, or "
        "send a key that may play rounds."
    )


def fingerprint(value: Any) -> bytes:
    """The same bytes for the same features, whatever the order of keys or spelling of numbers."""
    if isinstance(value, list):
        try:
            return array("d", value).tobytes()
        except TypeError:
            pass
    try:
        return orjson.dumps(_canonical(value), option=orjson.OPT_SORT_KEYS)
    except (orjson.JSONEncodeError, RecursionError):
        return b"nested too deeply to be valid"


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _member(member) for name, member in value.items() if member is not None}
    return value


def _member(value: Any) -> Any:
    if type(value) is list:
        return list(map(_member, value))
    return float(value) if type(value) is int else _canonical(value)
