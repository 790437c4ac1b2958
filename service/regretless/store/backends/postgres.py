"""An engine for PostgreSQL whose commits are durable and whose every wait ends."""

import math
import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, create_engine, event

_POOLED, _MORE_AT_NEED = 12, 8  # readers, turns, lookups and the writer need 19 at most
# After a silence, calls fail at once for this long, or each one queued would wait out its own.
_SHUNNED_SECONDS = 1.0
_CONFIGURE = """
SELECT set_config('lock_timeout', %s, false),
       set_config('regretless.timeout', %s, false),
       set_config('default_transaction_isolation', 'read committed', false),
       CASE WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
            THEN set_config('synchronous_commit', 'on', false) END
"""


def engine_for(url: URL, timeout: float) -> Engine:
    """`timeout` is how long the server may be silent before its connection is given up."""
    engine = create_engine(url, pool_pre_ping=True, pool_size=_POOLED, max_overflow=_MORE_AT_NEED)
    patience = _Patience(timeout)
    defaults: dict[str, Any] = {
        "connect_timeout": math.ceil(timeout),
        "fallback_application_name": "regretless",
        "keepalives_idle": 60,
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
