"""Rebuilding a session from the store: its latest sound snapshot, then the log after it."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import isclose
from typing import NamedTuple, cast

import orjson

from regretless.errors import Damaged, Problem, Unavailable, UnknownSession, show
from regretless.limits import UNLIMITED
from regretless.server.runtime import compiling
from regretless.server.runtime.frames import from_frames
from regretless.server.runtime.journal import ORIGIN, Journal
from regretless.server.store.reader import Reader
from regretless.server.store.records import Identity, Mark, SessionRow
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.config import NAME, Config
from regretless.session.kinds import new_session

logger = logging.getLogger(__name__)

# How many replays have ended at another counter than the stored one, by algorithm.
DISAGREEMENTS: Counter[str] = Counter()
# Regret, bounds and loss are left out, since a release may correct how they are worked out.
_COMPARED = ("mistakes", "model_errors", "reward", "pending", "expired", "cancelled")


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
        behind = journal.head.seq < row.head
        for _, data in reader.log(row.identity.incarnation, journal.head.seq) if behind else ():
            log_bytes += len(data)
            for event in from_frames(data):
                if event.rounds != session.totals.rounds:
                    raise ValueError(f"the log has a gap after round {session.totals.rounds}")
                session.replay(event)
                session.events.clear()
        _check_complete(session, row)
    journal.head, journal.calls = Mark(row.head, session.totals.rounds, log_bytes), row.calls
    journal.updated_at, journal.link = row.updated_at, row.link
    journal.tail_seconds += time.perf_counter() - began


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
