"""What the verbs share."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson

from regretless.errors import IdReused, Invalid, Problem, UnknownRound, show
from regretless.inputs.batch import Batch
from regretless.limits import Limits
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session

Answers = dict[str, list[Any]]  # a reply's fields, each with an entry for every round


class Call(NamedTuple):
    """A batch of at least one round.

    ids: checked and all different, or None where the batch has none.
    rows: whether the answers are wanted.
    counters: if given, `update`, `pull` and `reward` add to it the counter after each row.
    """

    batch: Batch
    ids: list[str | None] | None
    now: float
    limits: Limits
    rows: bool = True
    counters: list[Counter] | None = None


@contextmanager
def among(rows: Sequence[int]) -> Iterator[None]:
    """Report a problem in a selection of a batch's rows by its row in the whole."""
    try:
        yield
    except Problem as problem:
        if problem.row is not None:
            problem.row = rows[problem.row]
        raise


def opening_ids(session: Session, call: Call) -> list[str] | None:
    """The ids of the rounds that a prediction opens, if it opens any."""
    if call.ids is None:
        return None
    for row, round_id in enumerate(call.ids):
        if round_id is None:
            raise Invalid("id is missing; give one in every row of the batch or in none.", row=row)
        refuse_open(session, round_id, row)
    return [round_id for round_id in call.ids if round_id is not None]


def refuse_open(session: Session, round_id: str | None, row: int) -> None:
    if session.open.get(round_id) is not None:
        raise IdReused(f"id {show(round_id)} belongs to an open round; use a new id.", row=row)


def settling(session: Session, call: Call) -> dict[int, OpenRound]:
    """The open rounds that a call names, by row."""
    find = session.open.get
    return {row: opened for row, named in enumerate(call.ids or ()) if (opened := find(named))}


def unknown_round(round_id: str | None, advice: str, row: int | None = None) -> UnknownRound:
    return UnknownRound(
        f"No open round has the id {show(round_id)}: it was never opened, or has been forgotten. "
        f"{advice}",
        row=row,
    )


def compact_json(value: Any) -> bytes:
    """JSON to keep in memory, copied out of orjson's oversized buffer."""
    return bytes(memoryview(orjson.dumps(value)))


def fingerprint(value: Any) -> bytes:
    """The same bytes for the same features, whatever the order of keys or spelling of numbers."""
    if isinstance(value, list):
        try:
            return array("d", value).tobytes()
        except TypeError:
            pass
    elif isinstance(value, dict):
        value = {k: float(v) if type(v) is int else v for k, v in value.items() if v is not None}
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return b"nested too deeply to be valid"


def check_same_features(session: Session, opened: OpenRound, x: Any, row: int) -> None:
    stored = opened.features()
    if session.space.dimension is not None and type(x) is not type(stored):
        stored, x = _non_zeros(stored), _non_zeros(x)
    if fingerprint(stored) != fingerprint(x):
        raise IdReused(
            f"x differs from the x that opened the round {show(opened.id)}; leave it out, "
            "or use a new id.",
            row=row,
        )


def _non_zeros(x: Any) -> Any:
    if isinstance(x, list):
        x = {str(position): value for position, value in enumerate(x)}
    return {key: value for key, value in x.items() if value != 0} if isinstance(x, dict) else x
