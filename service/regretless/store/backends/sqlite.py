"""An engine for a SQLite file, which one server has to itself."""

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from regretless.store.records import CannotOpen

# A round's commit writes three whole pages. Larger ones slow that more than they speed a batch.
PAGE_BYTES = 4096
_WAL_KEPT_BYTES = 32 * 2**20


def engine_for(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 30}, pool_size=8, max_overflow=32)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Left to itself the driver opens no transaction for SELECT or DDL.
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous = FULL")  # NORMAL loses commits in a power cut
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync does too
        connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")  # only a new file takes it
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
