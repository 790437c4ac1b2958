"""The `regretless` command. Each subcommand is imported only when it is wanted."""

from importlib import import_module
from typing import cast

import click

from regretless import __version__

_COMMANDS = ("serve", "stream", "sessions", "experiment", "demo", "backup")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return cast(click.Command, getattr(import_module(f"regretless.cli.{cmd_name}"), cmd_name))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="regretless")
def main() -> None:
    """Durable online learning over HTTP, with every counter beside its bound."""
