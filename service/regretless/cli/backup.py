"""`regretless backup`."""

import signal

import click

from regretless.cli.serve import DATABASE_HELP, exit_on, read_settings


@click.command()
@click.argument("path")
@click.option("--database", help=DATABASE_HELP)
def backup(path: str, database: str | None) -> None:
    """Copy the database as it stands at one moment, while it serves.

    PATH is a new file, which `regretless serve --database PATH` can serve as it is, or the
    postgresql:// URL of an empty database. So this also restores a backup, and moves sessions
    between SQLite and PostgreSQL.
    """
    from regretless.server.store.backup import CannotCopy, copy
    from regretless.server.store.database import address, describe

    source = read_settings({"database": database}).database
    try:
        with exit_on(signal.SIGTERM, 1):
            count = copy(source, path)
    except CannotCopy as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Copied {count:,} session{'s' * (count != 1)} to {describe(address(path))}")
