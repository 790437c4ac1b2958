"""SQLite: one file, which one server has to itself."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from regretless.server.store.backends import Busy
from regretless.server.store.records import CannotOpen, unreadable

_OLDEST_VERSION = (3, 35)  # the first with RETURNING
# A round's commit writes three whole pages. Larger ones slow that more than they speed a batch.
PAGE_BYTES = 4096
SHRINKABLE = "PRAGMA auto_vacuum = INCREMENTAL"  # a file takes it when made, or at a VACUUM
_WAL_KEPT_BYTES = 32 * 2**20
_LOCK_WAIT_SECONDS = 30
_WRITER_CACHE_KIB = 2048
_INLINE_BYTES = 512 * 2**10
_QUICK_SECONDS, _COMMITS_AVERAGED, _SLOW_SPELL_SECONDS = 0.003, 16, 2.0
_CHECKPOINT_BYTES = 2 * 2**20
_PAGES_PER_COMMIT = 3
_PAGES_FREED_AT_ONCE = 256


class SQLite:
    """Passing the GIL to the writer's thread and back costs more than a small commit on a quick
    disk. So those are made on the event loop, for as long as they stay quick."""

    replicas = None
    retries_writes = False

    def __init__(self, engine: Engine) -> None:
        self.engine = self.reading = engine
        self.local_connection = engine.raw_connection()
        self._typical_seconds = 0.0
        self._slow_until = 0.0
        self._logged_bytes = 0

    async def fetch(self, query: str, values: Sequence[Any]) -> list[Any]:
        try:
            cursor: Any = self.local_connection.cursor()
            return list(cursor.execute(query, values).fetchall())
        except sqlite3.Error as error:
            raise unreadable(error) from error

    def prepare_writer(self, cursor: Any) -> None:
        cursor.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
        cursor.execute("PRAGMA busy_timeout = 0")  # the event loop uses this connection too
        # `VACUUM` copies the whole database, and the system's temporary folder may be small, in
        # memory or unencrypted. The setting is the whole process's, so it is made at the start.
        folder = str(Path(str(self.engine.url.database)).resolve().parent).replace("'", "''")
        cursor.execute(f"PRAGMA temp_store_directory = '{folder}'")

    def begin(self, cursor: Any, *, wait: bool) -> None:
        try:
            cursor.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise
            if not wait:
                raise Busy from None
            _patiently(cursor, "BEGIN IMMEDIATE")

    def commits_inline(self, nbytes: int) -> bool:
        return nbytes <= _INLINE_BYTES and time.monotonic() >= self._slow_until

    def note_inline(self, seconds: float) -> None:
        self._typical_seconds += (seconds - self._typical_seconds) / _COMMITS_AVERAGED
        if self._typical_seconds > _QUICK_SECONDS:
            self._typical_seconds = _QUICK_SECONDS / 2
            self._slow_until = time.monotonic() + _SLOW_SPELL_SECONDS

    def checkpoint_due(self, nbytes: int) -> bool:
        self._logged_bytes += nbytes + _PAGES_PER_COMMIT * PAGE_BYTES
        due = self._logged_bytes >= _CHECKPOINT_BYTES
        if due:
            self._logged_bytes = 0
        return due

    def checkpoint(self, cursor: Any) -> None:
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def shrink(self, cursor: Any) -> bool:
        (before,) = cursor.execute("PRAGMA freelist_count").fetchone()
        # It frees a page for each step, and only a script is stepped to its end.
        cursor.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})")
        (after,) = cursor.execute("PRAGMA freelist_count").fetchone()
        return bool(0 < after < before)

    def scrub(self, cursor: Any) -> None:
        """Rewrites the file, as `secure_delete` misses what rows leave when they change pages."""
        _patiently(cursor, SHRINKABLE)
        _patiently(cursor, "VACUUM")
        ((blocked, _, _),) = _patiently(cursor, "PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            raise sqlite3.OperationalError("a long read keeps the write-ahead log in use")

    async def close(self) -> None:
        self.local_connection.close()
        self.engine.dispose()


def _patiently(cursor: Any, statement: str) -> list[Any]:
    """Run a statement on the writer's connection, waiting for the locks that it needs."""
    cursor.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_SECONDS * 1000}")
    try:
        return list(cursor.execute(statement).fetchall())
    finally:
        cursor.execute("PRAGMA busy_timeout = 0")


def engine_for(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        raise CannotOpen(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Regretless needs "
            f"{'.'.join(map(str, _OLDEST_VERSION))} or newer. Use a Python with a newer SQLite, "
            "or give --database a postgresql:// URL."
        )
    waiting = {"timeout": _LOCK_WAIT_SECONDS}
    engine = create_engine(url, connect_args=waiting, pool_size=8, max_overflow=32)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Left to itself the driver opens no transaction for SELECT or DDL.
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous = FULL")  # NORMAL loses commits in a power cut
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync does too
        if connection.execute("PRAGMA page_count").fetchone() == (0,):  # only a new file takes them
            connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            connection.execute(SHRINKABLE)
        # Every commit empties the other connections' caches, so large ones would only hold memory.
        connection.execute("PRAGMA cache_size = -256")
        connection.execute("PRAGMA secure_delete = FAST")  # or trimming rewrites all that it frees
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
        # The writer checkpoints sooner, between commits; this is for what it does not count.
        connection.execute(f"PRAGMA wal_autocheckpoint = {_WAL_KEPT_BYTES // PAGE_BYTES}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def claim(engine: Engine) -> None:
    """Keep other servers off the file until the engine is disposed of or the process dies.

    The lock is SQLite's own, on an empty file beside the database, so it works on every system.
    """
    path = Path(str(engine.url.database)).resolve()
    if path.is_dir() or not path.parent.is_dir():
        raise CannotOpen("it must be a file, in a folder that exists.")
    lock = sqlite3.connect(f"{path}.lock", timeout=0, check_same_thread=False)
    event.listen(engine, "engine_disposed", lambda _: lock.close())
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise CannotOpen(
            "it is in use by another Regretless server. Stop that one, or give this one another "
            "--database; replicas need PostgreSQL."
        ) from None


def use_write_ahead_log(engine: Engine) -> None:
    outside_any_transaction = engine.raw_connection()
    try:
        outside_any_transaction.cursor().execute("PRAGMA journal_mode = WAL")
    finally:
        outside_any_transaction.close()
