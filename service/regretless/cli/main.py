"""The `regretless` command. Each subcommand is imported only when it is wanted."""

import atexit
import gc
from importlib import import_module
from typing import cast

import click

from regretless import __version__

_COLLECT_AFTER_OBJECTS = 10_000  # more than the requests in flight hold; Python's own is 700

# Listed here, as importing a command to ask it would make `--help` take seconds.
_COMMANDS = {
    "serve": "Run the service.",
    "stream": "Learn from a file of any size, or from standard input.",
    "predict": "Write a prediction for each row of a file of any size.",
    "sessions": "List the server's sessions with their counters.",
    "report": "Show how well a session is doing, beside a baseline.",
    "experiment": "Run an experiment through the HTTP API, and draw it.",
    "demo": "Feed a few live sessions for the dashboard.",
    "compile": "Compile algorithms now, so that no first call waits.",
    "keys": "Create, list and revoke keys for some sessions only.",
    "backup": "Copy the database as it stands at one moment, while it serves.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.set_threshold(_COLLECT_AFTER_OBJECTS)  # before the imports, which it also speeds up
        atexit.register(gc.freeze)  # or Python would search all that they made before it exits
        return cast(click.Command, getattr(import_module(f"regretless.cli.{cmd_name}"), cmd_name))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="regretless")
def main() -> None:
    """Durable online learning over HTTP, with every counter beside its bound."""
