"""Copying a database as it stood at one moment, while it serves."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, delete, func, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from regretless.server.store import database, tables
from regretless.server.store.backends.sqlite import SHRINKABLE
from regretless.server.store.records import CannotOpen

# A row of these may hold a whole model or batch; the other tables' rows are small.
_ROWS_AT_ONCE = {"snapshots": 1, "configs": 1, "origins": 1, "log": 16, "pieces": 16}
_SMALL_ROWS_AT_ONCE = 1000
_SQLITE_COMPANIONS = ("-wal", "-journal")


class CannotCopy(Exception):
    """The target has been left as it was."""


def copy(source: str, target: str) -> int:
    """Copy to a new SQLite file or an empty PostgreSQL database. Returns how many sessions."""
    try:
        origin, destination = database.address(source), database.address(target)
        if database.is_file(origin) and not Path(str(origin.database)).is_file():
            raise CannotCopy(f"There is no database at {origin.database}; name it with --database.")
        with _transaction(origin) as reading:
            revision = database.revision_of(reading)
            if revision is None:
                raise CannotCopy(f"{database.describe(origin)} is not a Regretless database.")
            if not database.is_file(destination):
                return _copy_rows(reading, destination, revision)
            with _whole_or_absent(Path(str(destination.database))) as draft:
                if database.is_file(origin):
                    return _copy_file(reading, draft)
                return _copy_rows(reading, URL.create("sqlite", database=str(draft)), revision)
    except (CannotOpen, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise CannotCopy(f"No copy was made: {getattr(error, 'orig', error)}") from error


@contextmanager
def _transaction(url: URL) -> Iterator[Connection]:
    engine = database.engine_for(url)
    options = {} if database.is_file(url) else {"isolation_level": "REPEATABLE READ"}
    try:
        with engine.execution_options(**options).begin() as connection:
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[Path]:
    """A draft that takes the path's name only once it is complete and on the disk."""
    _refuse_taken(path)
    if not path.parent.is_dir():
        raise CannotCopy(f"The folder {path.parent} does not exist.")
    with tempfile.TemporaryDirectory(prefix=".regretless-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft
        with draft.open("rb+") as written:  # SQLite does not sync what VACUUM INTO writes
            os.fsync(written.fileno())
        _refuse_taken(path)
        draft.rename(path)
    if os.name == "posix":
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _refuse_taken(path: Path) -> None:
    # SQLite would play an old database's log over the new file.
    for taken in (f"{path}{suffix}" for suffix in ("", *_SQLITE_COMPANIONS)):
        if os.path.lexists(taken):
            raise CannotCopy(f"{taken} exists. Choose another name, or move it away first.")


def _copy_file(reading: Connection, draft: Path) -> int:
    """`VACUUM INTO` copies rows, where a copy of the pages would bring deleted data along."""
    source = reading.connection.driver_connection
    assert isinstance(source, sqlite3.Connection)
    source.rollback()  # it makes a transaction of its own
    if source.execute("PRAGMA auto_vacuum").fetchone() == (0,):
        source.execute(SHRINKABLE)  # which changes only the copy
    source.execute("VACUUM INTO ?", (str(draft),))
    with _transaction(URL.create("sqlite", database=str(draft))) as writing:
        verdict = writing.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise CannotCopy(f"The database is damaged, so no copy was made: {verdict}")
        return _finish(writing)


def _copy_rows(reading: Connection, destination: URL, revision: str) -> int:
    """Keeps the source's revision, so a newer release can copy what an older one is serving."""
    with _transaction(destination) as writing:
        if database.revision_of(writing) is not None:
            raise CannotCopy(
                f"{database.describe(destination)} is already a Regretless database. "
                "Create an empty one, and start the replicas once the copy is made."
            )
        database.migrate(writing, revision)
        schema = MetaData()
        schema.reflect(writing, only=lambda name, _: name in tables.metadata.tables)
        for table in schema.sorted_tables:
            count = _ROWS_AT_ONCE.get(table.name, _SMALL_ROWS_AT_ONCE)
            with reading.execute(
                select(table).execution_options(yield_per=count, blobs=True)
            ) as rows:
                for some in rows.mappings().partitions():
                    writing.execute(table.insert(), [dict(row) for row in some])
        return _finish(writing)


def _finish(copied: Connection) -> int:
    """Remove what the source had discarded but not yet collected, and count the sessions."""
    if inspect(copied).has_table(tables.garbage.name):
        if database.is_file(copied.engine.url):
            copied.exec_driver_sql("PRAGMA secure_delete = ON")
        for table in (tables.log, tables.receipts, tables.pieces):
            owners, _ = table.primary_key
            listed = select(tables.garbage.c.owner).where(tables.garbage.c.kind == table.name)
            copied.execute(delete(table).where(owners.in_(listed)))
        copied.execute(delete(tables.garbage))
    return copied.scalar(select(func.count()).select_from(tables.sessions)) or 0
