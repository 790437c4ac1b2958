"""`regretless serve`."""

import socket
import sys
from typing import Any

import click
from pydantic import ValidationError

from regretless.settings import Settings

# uvicorn and httpx would both drop an idle connection at 5 s, and race.
_KEEP_ALIVE_SECONDS = 75
# How long a busy thread may keep the event loop waiting for the GIL; Python's own is 5 ms.
_SWITCH_SECONDS = 0.0005


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port; 0 takes a free one.  [default: 8000]")
@click.option("--database", help="A SQLite path or postgresql:// URL.  [default: regretless.db]")
def serve(**flags: Any) -> None:
    """Run the service."""
    import uvicorn

    from regretless.api.app import create_app
    from regretless.store.database import CannotOpen, open_engine

    settings = read_settings(flags)
    with _listen(settings) as listener:
        try:
            engine = open_engine(settings.database)
        except CannotOpen as error:
            raise click.ClickException(str(error)) from None
        config = uvicorn.Config(
            create_app(settings, engine=engine),
            access_log=False,
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        host, port = listener.getsockname()[:2]
        click.echo(f"Regretless is at http://{f'[{host}]' if ':' in host else host}:{port}")
        sys.setswitchinterval(_SWITCH_SECONDS)
        uvicorn.Server(config).run([listener])


def read_settings(flags: dict[str, Any]) -> Settings:
    """The environment's settings, under the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise click.UsageError(
            f"REGRETLESS_{fault['loc'][0]}".upper() + f": {fault['msg']}"
        ) from None


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
