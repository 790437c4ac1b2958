"""What the store asks of a database. SQLite and PostgreSQL each implement `Backend`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from sqlalchemy import Engine


class Busy(Exception):
    """Another program holds the database's write lock, and the caller chose not to wait."""


class Replicas(Protocol):
    """Coordination with the other processes that write to the same database."""

    @property
    def locks_taken(self) -> int: ...

    async def head(self, incarnation: int) -> int | None:
        """Where the session stands now, or None if it has been deleted."""

    def lock(self, incarnation: int) -> AbstractAsyncContextManager[float]:
        """Keep other replicas from writing to the session. Gives `perf_counter()` once it is so."""

    def holds(self, incarnation: int) -> bool:
        """Whether this process has the session's lock."""

    async def is_locked(self, incarnation: int) -> bool:
        """Whether any replica has the session's lock, or waits for it."""


class Backend(Protocol):
    """One open database.

    replicas: None where this process has the database to itself.
    reading: the engine for transactions that see one committed state throughout.
    local_connection: one on which the event loop may read, or None if reads cross a network.
    retries_writes: whether a connection can die while idle, so that a write deserves a second try.
    """

    engine: Engine
    reading: Engine
    local_connection: Any
    retries_writes: bool

    @property
    def replicas(self) -> Replicas | None: ...

    async def fetch(self, query: str, values: Sequence[Any]) -> list[Any]:
        """The rows of one small indexed query, by the quickest way. Raises `Unavailable`."""

    def prepare_writer(self, cursor: Any) -> None:
        """Configure the writer's new connection."""

    def begin(self, cursor: Any, *, wait: bool) -> None:
        """Begin a writing transaction. Without `wait`, raises `Busy` if that would block."""

    def commits_inline(self, nbytes: int) -> bool:
        """Whether a commit of this size costs less on the event loop than in a thread."""

    def note_inline(self, seconds: float) -> None:
        """Record how long a commit on the event loop took."""

    def checkpoint_due(self, nbytes: int) -> bool:
        """Count a commit of this size, and say whether `checkpoint` should follow it."""

    def checkpoint(self, cursor: Any) -> None: ...

    def shrink(self, cursor: Any) -> bool:
        """Give some free space back to the file system. True if there is more to give."""

    def scrub(self, cursor: Any) -> None:
        """Remove the remains of deleted rows from the files, where a client can do that."""

    async def close(self) -> None: ...
