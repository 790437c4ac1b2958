"""A way back to a session's last whole state, for an owner that has no log on disk."""

from regretless.limits import UNLIMITED
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.events import Event

_ROW_BYTES = 2_000  # a row takes about as long to serve as this much of a model does to copy
_FEWEST_ROWS = 1_000


class Checkpoint:
    """A snapshot and the events since, as a server has on its disk.

    It is worth keeping until those events have cost about as much as a new snapshot would, so that
    many small calls share one copy of a large model.
    """

    def __init__(self, session: Session) -> None:
        self._snapshot = snapshot.dump(session)
        self._events: list[Event] = []
        self._room = max(len(self._snapshot) // _ROW_BYTES, _FEWEST_ROWS)

    def follow(self, events: list[Event]) -> bool:
        """Take note of what the session has done. False once it is no longer worth keeping."""
        self._events += events
        self._room -= sum(event.batch.count for event in events)
        return self._room > 0

    def restored(self) -> Session:
        session = snapshot.load(self._snapshot, UNLIMITED)
        for event in self._events:
            session.replay(event)
        session.events.clear()
        return session
