"""Rebuilding a session from the store: its latest sound snapshot, then the log after it."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import isclose
from typing import Any, NamedTuple, cast

import orjson

from regretless.errors import Damaged, Problem, Unavailable, UnknownSession, show
from regretless.limits import UNLIMITED
from regretless.server.runtime import compiling
from regretless.server.runtime.former_tail import FormerTail
from regretless.server.runtime.frames import from_frames, is_present_format
from regretless.server.runtime.journal import ORIGIN, Journal
from regretless.server.store.reader import Reader
from regretless.server.store.records import Identity, Mark, SessionRow
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.config import NAME, Config
from regretless.session.deduplication import first_answer
from regretless.session.events import Event, learned
from regretless.session.kinds import new_session
from regretless.session.receipts import id_key
from regretless.session.upgrades import REPLACED_IN_3

logger = logging.getLogger(__name__)

# How many replays have ended at another counter than the stored one, by algorithm.
DISAGREEMENTS: Counter[str] = Counter()
# Regret, bounds and loss are left out, since a release may correct how they are worked out.
_COMPARED = ("mistakes", "model_errors", "reward", "pending", "expired", "cancelled")
_SNAPSHOT_SOON = 5.0  # seconds of replay, which make a snapshot due


class Recovered(NamedTuple):
    identity: Identity
    session: Session
    journal: Journal


def find(reader: Reader, name: str) -> SessionRow:
    row = reader.session(name) if NAME.fullmatch(name) else None
    if row is None:
        raise UnknownSession(f"No session is named {show(name)}; POST /v1/sessions creates one.")
    return row


def recover(reader: Reader, name: str) -> Recovered:
    row = find(reader, name)
    compiling.prepare(row.identity.algorithm)
    marks = reader.snapshot_marks(row.identity.incarnation)
    with _faults_are_damage(name):
        start, session = _latest_sound_state(reader, row, marks)
    journal = Journal(start, [mark for mark in marks if mark.seq <= start.seq], row.base, row.calls)
    _replay_tail(reader, row, session, journal)
    return Recovered(row.identity, session, journal)


def catch_up(reader: Reader, identity: Identity, session: Session, journal: Journal) -> bool:
    """Replay what other replicas have appended. False if only `recover` will do."""
    row, head = reader.session(identity.name), journal.head.seq
    if row is None or row.identity != identity or not row.base <= head <= row.head:
        return False
    if row.head > head:
        _replay_tail(reader, row, session, journal)
        journal.adopt(reader.snapshot_marks(identity.incarnation), row.base)
    return True


def _replay_tail(reader: Reader, row: SessionRow, session: Session, journal: Journal) -> None:
    began, log_bytes = time.perf_counter(), journal.head.log_bytes
    with _faults_are_damage(row.identity.name):
        behind, former = journal.head.seq < row.head, None
        may_be_former = row.identity.algorithm in REPLACED_IN_3
        for seq, data in reader.log(row.identity.incarnation, journal.head.seq) if behind else ():
            log_bytes += len(data)
            events = read_events(row.identity.name, [(seq, data)], session.totals.rounds)
            may_be_former = may_be_former and not (events and is_present_format(data))
            if may_be_former and events and former is None:
                former = _begin_former(reader, row, session, journal)
            elif not may_be_former and former is not None:
                _finish_former(reader, row, former, None)
                former = None
            for event in events:
                (former or session).replay(event)
                session.events.clear()
        if former is not None:
            _finish_former(reader, row, former, orjson.loads(row.counter))
        _check_complete(session, row)
    journal.head, journal.calls = Mark(row.head, session.totals.rounds, log_bytes), row.calls
    journal.updated_at, journal.link = row.updated_at, row.link
    journal.tail_seconds += time.perf_counter() - began


def _begin_former(
    reader: Reader, row: SessionRow, session: Session, journal: Journal
) -> FormerTail:
    journal.tail_seconds += _SNAPSHOT_SOON  # as the next write replaces the stored counter
    seq = journal.head.seq
    return FormerTail(session, reader.snapshot(row.identity.incarnation, seq) if seq else None)


def _finish_former(
    reader: Reader, row: SessionRow, former: FormerTail, counter: dict[str, Any] | None
) -> None:
    ids = {id_key(round_id): round_id for round_id in former.still_open()}
    receipts = reader.receipts(row.identity.ledger, list(ids)).items()
    replies = {ids[key]: first_answer(found.opened) for key, found in receipts if found.opened}
    former.finish(replies, counter)


@contextmanager
def _faults_are_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except (ValueError, Problem) as error:
        raise damaged(name, str(error)) from error


def _latest_sound_state(reader: Reader, row: SessionRow, marks: list[Mark]) -> tuple[Mark, Session]:
    """At the latest snapshot that is not damaged, or untrained if history reaches that far."""
    incarnation, name = row.identity[:2]
    fault = "it has no snapshot"
    for mark in reversed(marks):
        try:
            return mark, snapshot.load(reader.snapshot(incarnation, mark.seq), UNLIMITED)
        except snapshot.Unreadable as error:
            fault = f"its snapshot at round {mark.rounds} cannot be used: {error}"
            logger.error("Session %s: %s", name, fault)
    if row.base == 0:
        return ORIGIN, new_session(stored_config(reader, row), UNLIMITED)
    raise damaged(name, fault)


def read_events(
    name: str, appends: Iterable[tuple[int, bytes]], rounds: int | None = None
) -> list[Event]:
    """The events of appends that follow one another, and follow this many `rounds` if given."""
    try:
        events = [event for _, data in appends for event in from_frames(data)]
    except ValueError as error:
        raise damaged(name, str(error)) from error
    for event in events:
        if rounds not in (None, event.rounds):
            raise damaged(name, f"the log has a gap after round {rounds}")
        rounds = event.rounds + learned(event)
    return events


def stored_config(reader: Reader, row: SessionRow) -> Config:
    document = orjson.loads(reader.config(row.identity.incarnation))
    return Config.from_stored(document)


def damaged(name: str, fault: str) -> Damaged:
    return Damaged(
        f"The session {show(name)} is damaged on disk: {fault}. Restore it from a backup or "
        "an export, or delete it."
    )


def _check_complete(session: Session, row: SessionRow) -> None:
    stored, replayed = orjson.loads(row.counter), session.counter()
    if (stored["rounds"], stored["opened"]) != (replayed["rounds"], replayed["opened"]):
        raise ValueError(f"its log ends at round {replayed['rounds']} of {stored['rounds']}")
    differing = [
        f"{key} is {replayed.get(key)}, not {stored.get(key)}"
        for key in _COMPARED
        if not isclose(stored.get(key) or 0, cast(float, replayed.get(key) or 0))
    ]
    if differing:
        DISAGREEMENTS[row.identity.algorithm] += 1
        logger.error(
            "Session %s: its replay disagrees with its stored counter: %s",
            row.identity.name,
            "; ".join(differing),
        )
