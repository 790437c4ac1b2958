"""Opening a database: its address, its engine and its migrations."""

import re
import sqlite3
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import cast

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from regretless.server.store.backends import Backend, sqlite
from regretless.server.store.records import CannotOpen

TIMEOUT_SECONDS = 15.0
_MIGRATIONS = Path(__file__).with_name("migrations")
# Locks with two keys never meet those with one, which sessions use.
_ONE_MIGRATION_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('regretless'), 0)")
_POSTGRES_URL = re.compile(r"^postgres(ql)?(\+\w+)?://")
_LIBPQ_KEYWORD = re.compile(r"(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*=")


def address(database: str) -> URL:
    """The URL of a SQLite path, a `sqlite://` or `postgresql://` address, or libpq's keywords."""
    if _POSTGRES_URL.match(database):
        with suppress(ArgumentError, ValueError):  # SQLAlchemy reads no list of hosts; libpq does
            if "," not in ((url := make_url(database)).host or ""):
                return url.set(drivername="postgresql+psycopg")
        return cast(URL, _postgres().address(_POSTGRES_URL.sub("postgresql://", database)))
    if "://" not in database and _LIBPQ_KEYWORD.search(database):
        return cast(URL, _postgres().address(database))
    try:
        url = make_url(database) if "://" in database else URL.create("sqlite", database=database)
    except (ArgumentError, ValueError):
        raise CannotOpen("The database address is neither a path nor a valid URL.") from None
    backend = url.get_backend_name()
    if backend != "sqlite":
        raise CannotOpen(f"{backend} is not supported; give a SQLite path or a postgresql:// URL.")
    if url.database in (None, "", ":memory:"):
        raise CannotOpen("The database must be a file, so that acknowledged rounds last.")
    return url


def is_file(url: URL) -> bool:
    return url.get_backend_name() == "sqlite"


def describe(url: URL) -> str:
    """The address without its password, which the query too may hold."""
    if is_file(url):
        return str(url.database)
    if url.host is None and url.database is None:
        return " ".join(f"{k}={url.query[k]}" for k in ("host", "port", "dbname") if k in url.query)
    return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)


def engine_for(url: URL, timeout: float = TIMEOUT_SECONDS) -> Engine:
    """An engine on the database as it stands, which may be in use."""
    if is_file(url):
        return sqlite.engine_for(url)
    return cast(Engine, _postgres().engine_for(url, timeout))


def backend_for(engine: Engine) -> Backend:
    return sqlite.SQLite(engine) if is_file(engine.url) else _postgres().PostgreSQL(engine)


def _postgres() -> ModuleType:
    try:
        from regretless.server.store.backends import postgres
    except ImportError:
        raise CannotOpen('PostgreSQL needs the extra: pip install ".[postgres]"') from None
    return postgres


def open_engine(database: str, timeout: float = TIMEOUT_SECONDS) -> Engine:
    """An engine to serve from: its schema is current, and a SQLite file is its alone."""
    url = address(database)
    engine = engine_for(url, timeout)
    try:
        if is_file(url):
            sqlite.claim(engine)
        with engine.execution_options(writes=True).begin() as connection:
            migrate(connection)
        if is_file(url):
            sqlite.use_write_ahead_log(engine)
    except (DBAPIError, sqlite3.Error, CannotOpen) as error:
        engine.dispose()
        reason = getattr(error, "orig", error)
        raise CannotOpen(f"Cannot open the database {describe(url)}: {reason}") from error
    return engine


def migrate(connection: Connection, revision: str = "head") -> None:
    """Bring the schema up to date in the caller's transaction."""
    if connection.dialect.name == "postgresql":
        connection.execute(_ONE_MIGRATION_AT_A_TIME)
    revision_of(connection)
    config = _alembic()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def revision_of(connection: Connection) -> str | None:
    """None if the database is new. Raises `CannotOpen` if it is a newer or a foreign one."""
    found = MigrationContext.configure(connection).get_current_revision()
    if found is None and "sessions" in inspect(connection).get_table_names():
        raise CannotOpen("it has a table named sessions that is not Regretless's.")
    if found is not None and found not in _revisions():
        raise CannotOpen(
            f"its format ({found}) is newer than this release's ({max(_revisions())}), or is "
            "another program's. Upgrade Regretless, or choose another database."
        )
    return found


def _alembic() -> Config:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


@cache
def _revisions() -> frozenset[str]:
    scripts = ScriptDirectory.from_config(_alembic()).walk_revisions()
    return frozenset(script.revision for script in scripts)
