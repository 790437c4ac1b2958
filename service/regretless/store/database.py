"""Opening a database: its address, its settings and its migrations."""

from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

_MIGRATIONS = Path(__file__).with_name("migrations")
_WAL_KEPT_BYTES = 16 * 2**20


class CannotOpen(Exception):
    """The database cannot be used, and has been left as it was."""


def address(database: str) -> URL:
    """The URL of a SQLite path, or of a `sqlite://` or `postgresql://` address."""
    try:
        url = make_url(database) if "://" in database else URL.create("sqlite", database=database)
    except (ArgumentError, ValueError):
        raise CannotOpen("The database address is neither a path nor a valid URL.") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise CannotOpen(f"{backend} is not supported; give a SQLite path or a postgresql:// URL.")
    if url.database in (None, "", ":memory:"):
        raise CannotOpen("The database must be a file, so that acknowledged rounds last.")
    return url


def open_engine(database: str) -> Engine:
    """An engine whose every transaction reads one consistent state, on a current schema."""
    url = address(database)
    engine = _sqlite_engine(url) if url.get_backend_name() == "sqlite" else _postgres_engine(url)
    try:
        migrate(engine)
    except (DBAPIError, CannotOpen) as error:
        engine.dispose()
        reason = error.orig if isinstance(error, DBAPIError) else error
        place = url.database if url.get_backend_name() == "sqlite" else url.render_as_string()
        raise CannotOpen(f"Cannot open the database {place}: {reason}") from error
    return engine


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 30}, pool_size=8, max_overflow=32)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Left to itself the driver opens no transaction for SELECT or DDL.
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous = FULL")  # NORMAL loses commits in a power cut
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgres_engine(url: URL) -> Engine:
    try:
        return create_engine(url, pool_pre_ping=True, pool_size=8, max_overflow=8)
    except ImportError:
        raise CannotOpen('PostgreSQL needs the extra: pip install ".[postgres]"') from None


def migrate(engine: Engine) -> None:
    """Bring the schema up to date in one transaction. A newer or foreign one is not touched."""
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with engine.execution_options(writes=True).begin() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
        if found is None and "sessions" in inspect(connection).get_table_names():
            raise CannotOpen("it has a table named sessions that is not Regretless's.")
        if found is not None and found not in known:
            raise CannotOpen(
                f"its format ({found}) is newer than this release's ({max(known)}), or is "
                "another program's. Upgrade Regretless, or choose another database."
            )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    if engine.dialect.name == "sqlite":
        connection_outside_transaction = engine.raw_connection()
        try:
            connection_outside_transaction.cursor().execute("PRAGMA journal_mode = WAL")
        finally:
            connection_outside_transaction.close()
