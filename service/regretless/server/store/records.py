"""What goes into the store and comes out of it."""

import logging
import secrets
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from regretless.errors import Unavailable
from regretless.session.receipts import Receipt

logger = logging.getLogger(__name__)

OUTLIVES_SESSIONS = 0  # the ledger that holds the keys of creations, deletions and swaps


def new_id() -> int:
    """Random, so that no replica can mistake a new life of a name for an old one."""
    return 1 + secrets.randbits(62)


def unreadable(error: Exception) -> Unavailable:
    logger.error("A read failed: %s", getattr(error, "orig", error))
    return Unavailable("The database could not be read. Retry with the same id or Idempotency-Key.")


def unconfirmed() -> Unavailable:
    return Unavailable(
        "The database did not confirm the write, which may or may not have been made. "
        "Retry with the same id or Idempotency-Key."
    )


class CannotOpen(Exception):
    """The database cannot be used, and has been left as it was."""


class Stale(Exception):
    """Another process has extended, created or deleted the session; nothing was written."""


class Identity(NamedTuple):
    """Who a session is. A swap gives a name another `incarnation`, and leaves it its `ledger`."""

    incarnation: int
    name: str
    algorithm: str
    kind: str
    created_at: float
    ledger: int = 0
    promotions: int = 0  # those in which it has changed places


class Link(NamedTuple):
    """A follower's tie to the incarnation that it follows.

    position: the last of the source's appends that it has replayed; None once it has stopped.
    rounds: how many the source had learned from by then.
    """

    source: int
    position: int | None
    rounds: int
    state: bytes


class SessionRow(NamedTuple):
    """History begins at `base`. The log from `swept` to there is trimmed, but still readable."""

    identity: Identity
    head: int
    base: int
    calls: int
    counter: bytes
    updated_at: float
    quality: bytes | None
    swept: int
    link: Link | None

    @property
    def rounds(self) -> int:
        return int(orjson.loads(self.counter)["rounds"])

    @property
    def following(self) -> int | None:
        """The incarnation whose rounds it receives."""
        return None if self.link is None or self.link.position is None else self.link.source


class Pieces(NamedTuple):
    """A snapshot that is already in the database, in pieces."""

    owner: int


class Mark(NamedTuple):
    """A place in a session's life: after this append, with these rounds and bytes behind it."""

    seq: int
    rounds: int
    log_bytes: int


@dataclass(slots=True, eq=False)
class Append:
    """One step of a session's sequence: events, or else a snapshot."""

    mark: Mark
    frames: list[bytes] = field(default_factory=list)
    snapshot: memoryview | Pieces | None = None


class Chain:
    """The writes made from one loading of a session. Once one fails, all later ones must."""

    def __init__(self, incarnation: int, ledger: int | None = None) -> None:
        self.incarnation = incarnation
        self.ledger = ledger or incarnation
        self.failure: Exception | None = None


@dataclass(slots=True)
class Write:
    """Changes to one session, committed whole or not at all, if its head is still `old_head`.

    create: the session and its configuration, if it is new.
    delete: the session, with its receipts unless it `leaves_ledger` to a successor.
    staged: whether some of a new session's log and receipts were written ahead of it.
    staged_log: the owner under which a large batch's log was written ahead of it.
    superseded: snapshots to remove.
    trimmed: whether `base` has moved, so that what lies before it must go.
    link: its new tie to a source.
    forgotten: keys of receipts to remove, where they are no later than the time beside them.
    """

    chain: Chain
    old_head: int | None = None
    create: tuple[Identity, bytes] | None = None
    delete: bool = False
    leaves_ledger: bool = False
    staged: bool = False
    staged_log: int | None = None
    appends: list[Append] = field(default_factory=list)
    receipts: dict[bytes, Receipt] = field(default_factory=dict)
    lasting_receipts: dict[bytes, Receipt] = field(default_factory=dict)
    superseded: list[int] = field(default_factory=list)
    base: int = 0
    trimmed: bool = False
    calls: int = 0
    counter: bytes = b""
    next_deadline: float | None = None
    updated_at: float = 0.0
    quality: bytes | None = None
    link: Link | None = None
    forgotten: list[tuple[int, bytes, float]] = field(default_factory=list)

    @property
    def leaves_garbage(self) -> bool:
        return self.delete or self.trimmed or bool(self.superseded)


class Move(NamedTuple):
    """A stored session that stays, with this link and new values in these columns of its row."""

    row: SessionRow
    link: Link | None
    columns: dict[str, Any]


@dataclass
class Swap:
    """Changes to several sessions in one transaction: their names, their links and which exist.

    It is made only if each session that is moved or deleted is as its row says.
    The head of each session that moves goes up by one, so that other replicas read it again.
    followers: for some of those sessions, all the incarnations that are known to follow them.
    """

    moves: list[Move] = field(default_factory=list)
    deleted: list[SessionRow] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    followers: dict[int, set[int]] = field(default_factory=dict)
