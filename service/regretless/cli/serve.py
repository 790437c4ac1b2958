"""`regretless serve`."""

import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from pydantic import ValidationError

from regretless.server.settings import Settings

logger = logging.getLogger(__name__)

DATABASE_HELP = "A SQLite path or postgresql:// URL.  [default: regretless.db]"
# How long a busy thread may keep the event loop waiting for the GIL; Python's own is 5 ms.
_SWITCH_SECONDS = 0.0005


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port; 0 takes a free one.  [default: 8000]")
@click.option("--database", help=DATABASE_HELP)
@click.option(
    "--no-auth", is_flag=True, default=None, help="Listen beyond loopback although no keys are set."
)
def serve(**flags: Any) -> None:
    """Run the service. Keys, limits and every option are REGRETLESS_* in the environment."""
    # Arrow's allocator would reserve a GiB at a time, which `ulimit` counts though it is unused.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    # uvicorn takes these over while it runs, and raises them again once it has drained.
    with exit_on(signal.SIGTERM, 0), exit_on(signal.SIGINT, 0):
        settings = read_settings(flags)
        with _listen(settings) as listener:
            _serve(settings, listener)


@contextmanager
def exit_on(stop: signal.Signals, code: int) -> Iterator[None]:
    """Have the signal unwind the stack, so that what is open is closed."""
    before = signal.signal(stop, lambda *_: sys.exit(code))
    try:
        yield
    finally:
        signal.signal(stop, before)


def read_settings(flags: dict[str, Any]) -> Settings:
    """The environment's settings, under the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise click.UsageError(
            f"REGRETLESS_{fault['loc'][0]}".upper() + f": {fault['msg']}"
        ) from None


def _serve(settings: Settings, listener: socket.socket) -> None:
    from regretless.cli import logs
    from regretless.server.api.app import compile_readers, create_app
    from regretless.server.api.server import Server
    from regretless.server.runtime import compiling
    from regretless.server.store.database import describe, open_engine
    from regretless.server.store.records import CannotOpen

    logs.configure(settings)
    try:
        engine = open_engine(settings.database, settings.database_timeout_seconds)
    except CannotOpen as error:
        raise click.ClickException(str(error)) from None
    server = Server(create_app(settings, engine=engine), settings.drain_seconds)
    host, port = listener.getsockname()[:2]
    click.echo(f"Regretless is at http://{f'[{host}]' if ':' in host else host}:{port}")
    logger.info("Serving", extra={"facts": {"database": describe(engine.url)}})
    if settings.no_auth and not settings.keys:
        logger.warning("There are no keys: whoever can reach this address may do anything")
    sys.setswitchinterval(_SWITCH_SECONDS)
    compile_readers()  # now, so that what numba loads is frozen too
    gc.freeze()  # what starting made lives for good, and would lengthen every full collection
    compiling.start_on_the_defaults()
    server.run([listener])
    if not server.started:
        raise click.ClickException("The service could not start; the log above has the cause.")


def _listen(settings: Settings) -> socket.socket:
    from regretless.server.api.access import is_loopback
    from regretless.server.api.server import listen

    if not (is_loopback(settings.host) or settings.keys or settings.no_auth):
        raise click.UsageError(
            f"Other machines could reach {settings.host}, and there are no keys. Set "
            "REGRETLESS_API_KEYS, or pass --no-auth if something else keeps strangers out."
        )
    try:
        return listen(settings.host, settings.port)
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
