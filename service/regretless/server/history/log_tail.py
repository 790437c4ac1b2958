"""The events that a session has added since a place in its log, for those who keep up with it."""

from functools import partial
from typing import NamedTuple

from regretless.errors import HistoryTrimmed, show
from regretless.limits import MIB
from regretless.server.runtime import workers
from regretless.server.runtime.frames import from_frames
from regretless.server.runtime.recovery import damaged
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import SessionRow
from regretless.session.base import Session
from regretless.session.events import Event, learned

_PAGE_BYTES = MIB // 4
_SECONDS_PER_EVENT = 1e-4  # to check, journal and score it, whatever its rows


class Tail(NamedTuple):
    """A page of events, which ends at `position` in the log of `source`."""

    source: SessionRow
    events: list[Event]
    position: int
    nbytes: int = 0

    @property
    def rounds(self) -> int:
        return sum(map(learned, self.events))

    @property
    def is_last(self) -> bool:
        return self.position == self.source.head

    def cost(self, session: Session) -> float:
        """Roughly the seconds that this session will take to replay it."""
        serving = sum(session.cost(event.verb, event.batch) for event in self.events)
        return len(self.events) * _SECONDS_PER_EVENT + workers.parsing(self.nbytes) + serving


async def read_tail(service: Service, incarnation: int, after: int) -> Tail | None:
    """None if the session is gone. It is never loaded or locked."""
    found = await service.store.read(partial(_read, service, incarnation, after))
    if found is None:
        return None
    source, rows, position = found
    nbytes = sum(map(len, rows))
    try:
        events = await workers.run(4 * workers.parsing(nbytes), _decode, rows)
    except ValueError as error:
        raise damaged(source.identity.name, str(error)) from error
    return Tail(source, events, position, nbytes)


def _read(
    service: Service, incarnation: int, after: int, reader: Reader
) -> tuple[SessionRow, list[bytes], int] | None:
    if (source := reader.incarnation(incarnation)) is None:
        return None
    if after < source.base:
        name = show(source.identity.name)
        if after < source.swept:
            raise HistoryTrimmed(
                f"The history of {name} was trimmed while it was being read. Retry, or raise "
                "history.max_mb."
            )
        held = reader.log_bytes_between(incarnation, after, source.base)
        subject = f"Bytes of the trimmed history of {name} that wait to be replayed"
        service.limits.enforce("max_fork_bytes", held, subject, "Choose a quicker algorithm")
    if after >= source.head:
        return source, [], after
    page = reader.log_page(incarnation, after, source.head, _PAGE_BYTES)
    last = page[-1][0] if page else source.head
    if last < source.head and not reader.log_page(incarnation, last, source.head, 1):
        last = source.head  # the appends that are left hold no events
    return source, [data for _, data in page], last


def _decode(rows: list[bytes]) -> list[Event]:
    return [event for data in rows for event in from_frames(data)]
