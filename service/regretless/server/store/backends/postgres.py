"""PostgreSQL: shared by replicas, with commits that are durable and waits that all end."""

import math
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Engine, create_engine, event

from regretless.server.store.backends.replicas import HOLD_BRIEFLY, AdvisoryLocks, Lookups
from regretless.server.store.records import CannotOpen

_POOLED, _MORE_AT_NEED = 12, 8  # readers, locks, lookups and the writer need 19 at most
# After a silence, calls fail at once for this long, or each one queued would wait out its own.
_SHUNNED_SECONDS = 1.0
_CONFIGURE = """
SELECT set_config('lock_timeout', %s, false),
       set_config('regretless.timeout', %s, false),
       set_config('default_transaction_isolation', 'read committed', false),
       CASE WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
            THEN set_config('synchronous_commit', 'on', false) END
"""


class PostgreSQL:
    """It checkpoints and vacuums by itself, so the methods for that have nothing to do."""

    local_connection = None
    retries_writes = True

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.reading = engine.execution_options(isolation_level="REPEATABLE READ")
        self._lookups = Lookups(engine)
        self.replicas = AdvisoryLocks(engine, self._lookups)

    async def fetch(self, query: str, values: Sequence[Any]) -> list[Any]:
        return await self._lookups.ask(query, *values)

    def prepare_writer(self, cursor: Any) -> None:
        cursor.execute(HOLD_BRIEFLY.format(local="false"))

    def begin(self, cursor: Any, *, wait: bool) -> None:
        """The driver begins a transaction at its first statement."""

    def commits_inline(self, nbytes: int) -> bool:
        return False

    def note_inline(self, seconds: float) -> None:
        return

    def checkpoint_due(self, nbytes: int) -> bool:
        return False

    def checkpoint(self, cursor: Any) -> None:
        return

    def shrink(self, cursor: Any) -> bool:
        return False

    def scrub(self, cursor: Any) -> None:
        return

    async def close(self) -> None:
        await self.replicas.close()
        await self._lookups.close()
        self.engine.dispose()


def address(conninfo: str) -> URL:
    """The URL of anything that libpq can read: a URL, of several hosts too, or `key=value`s."""
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(conninfo).items()}
    except psycopg.Error:  # its message may quote the password
        raise CannotOpen("The database address is neither a path nor a valid URL.") from None
    hosts, ports = options.get("host", "").split(","), options.get("port", "").split(",")
    if "port" in options and len(ports) == 1:  # SQLAlchemy wants one for each host
        options["port"] = ",".join(ports * len(hosts))
    return URL.create("postgresql+psycopg", query=options)


def engine_for(url: URL, timeout: float) -> Engine:
    """`timeout` is how long the server may be silent before its connection is given up."""
    engine = create_engine(url, pool_pre_ping=True, pool_size=_POOLED, max_overflow=_MORE_AT_NEED)
    patience = _Patience(timeout)
    defaults: dict[str, Any] = {
        "connect_timeout": math.ceil(timeout),
        "fallback_application_name": "regretless",
        "keepalives_idle": 60,
        "client_encoding": "utf8",  # from a SQL_ASCII database text would arrive as bytes
    }

    @event.listens_for(engine, "do_connect")
    def connect(_: Any, __: Any, arguments: Any, options: dict[str, Any]) -> _Connection:
        if patience.is_spent:
            raise patience.error()
        try:
            connection = _Connection.connect(*arguments, **(defaults | options))
        except psycopg.errors.ConnectionTimeout:
            raise patience.lost() from None
        connection.patience = patience
        return connection

    @event.listens_for(engine, "connect", insert=True)
    def configure(connection: psycopg.Connection[Any], _: Any) -> None:
        # A wait for a lock ends first, so that it is never taken for a hung server.
        connection.execute(_CONFIGURE, (_milliseconds(timeout * 2 / 3), _milliseconds(timeout)))
        connection.commit()

    @event.listens_for(engine, "before_cursor_execute")
    def choose_format(_: Any, cursor: Any, __: Any, ___: Any, context: Any, ____: Any) -> None:
        # As text a blob is twice its size, and the server cannot send a value of 1 GB.
        if context.execution_options.get("blobs"):
            cursor.format = psycopg.pq.Format.BINARY

    return engine


class _Patience:
    """Shared by an engine's connections, so that what one finds out spares the rest."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._shunned_until = 0.0

    @property
    def is_spent(self) -> bool:
        return time.monotonic() < self._shunned_until

    def lost(self) -> Exception:
        self._shunned_until = time.monotonic() + _SHUNNED_SECONDS
        return self.error()

    def error(self) -> Exception:
        return psycopg.OperationalError(f"PostgreSQL did not answer for {self.seconds:g} s")


class _Connection(psycopg.Connection[Any]):
    """TCP's own timeouts miss a server that is frozen while its machine still answers."""

    patience: _Patience

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        if self.patience.is_spent:
            self.pgconn.finish()
            raise self.patience.error()
        return super().wait(self._while_answered(gen), *arguments, **options)

    def _while_answered(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            awaited, heard = next(exchange), time.monotonic()
            while True:
                ready = yield awaited  # nothing is ready when the driver merely wakes up
                if not ready and time.monotonic() - heard > self.patience.seconds:
                    self.pgconn.finish()
                    raise self.patience.lost()
                awaited = exchange.send(ready)
                heard = time.monotonic() if ready else heard
        except StopIteration as finished:
            return finished.value


def _milliseconds(seconds: float) -> str:
    return str(math.ceil(seconds * 1000))
