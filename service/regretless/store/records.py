"""What goes into the store and comes out of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

OUTLIVES_SESSIONS = 0  # the incarnation under which keys of creations and deletions are kept


class CannotOpen(Exception):
    """The database cannot be used, and has been left as it was."""


class Stale(Exception):
    """Another process has extended, created or deleted the session; nothing was written."""


class Identity(NamedTuple):
    incarnation: int
    name: str
    algorithm: str
    kind: str
    created_at: float


class SessionRow(NamedTuple):
    identity: Identity
    head: int
    base: int
    calls: int
    counter: bytes


class Mark(NamedTuple):
    """A place in a session's life: after this append, with these rounds and bytes behind it."""

    seq: int
    rounds: int
    log_bytes: int


class Receipt(NamedTuple):
    """What was replied when a round was opened, and when it or a keyed call was closed.

    It may be forgotten some time after `time`, or some calls after `call`.
    """

    time: float
    call: int
    opened: bytes | None = None
    closed: bytes | None = None

    def over(self, earlier: "Receipt | None") -> "Receipt":
        if earlier is None:
            return self
        return self._replace(
            opened=self.opened or earlier.opened, closed=self.closed or earlier.closed
        )


@dataclass(slots=True, eq=False)
class Append:
    """One step of a session's sequence: events, or else a snapshot."""

    mark: Mark
    frames: list[bytes] = field(default_factory=list)
    snapshot: bytes | None = None


class Chain:
    """The writes made from one loading of a session. Once one fails, all later ones must."""

    def __init__(self, incarnation: int) -> None:
        self.incarnation = incarnation
        self.failure: Exception | None = None


@dataclass(slots=True)
class Write:
    """Changes to one session, committed whole or not at all, if its head is still `old_head`.

    create: the session and its configuration, if it is new.
    superseded: snapshots to remove.
    trimmed: whether `base` has moved, so that what lies before it must go.
    forgotten: keys of receipts to remove, where they are no later than the time beside them.
    """

    chain: Chain
    old_head: int | None = None
    create: tuple[Identity, bytes] | None = None
    delete: bool = False
    appends: list[Append] = field(default_factory=list)
    receipts: dict[bytes, Receipt] = field(default_factory=dict)
    lasting_receipts: dict[bytes, Receipt] = field(default_factory=dict)
    superseded: list[int] = field(default_factory=list)
    base: int = 0
    trimmed: bool = False
    calls: int = 0
    counter: bytes = b""
    next_deadline: float | None = None
    forgotten: list[tuple[int, bytes, float]] = field(default_factory=list)
