"""`regretless sessions`: a table of sessions and their counters."""

import json

import click

from regretless.cli import terminal
from regretless_client.replies import SessionSummary

_COLUMNS = ("NAME", "ALGORITHM", "ROUNDS", "MISTAKES", "REGRET", "PENDING", "BOUND")
_FIGURES = ("ROUNDS", "MISTAKES", "REGRET", "PENDING")


@click.command()
@terminal.url_option
@click.option("--json", "as_json", is_flag=True, help="Print the sessions as a JSON list.")
def sessions(url: str | None, as_json: bool) -> None:
    """List the server's sessions with their counters."""
    with terminal.refusals(), terminal.connect(url) as client:
        found = list(client.sessions())
    if as_json:
        click.echo(json.dumps([dict(session) for session in found], indent=2))
    elif not found:
        click.echo("There are no sessions. To make one: regretless stream FILE --session NAME")
    else:
        terminal.echo_table(_COLUMNS, map(_row, found), right=_FIGURES)


def _row(session: SessionSummary) -> tuple[str, ...]:
    counter = session.counter
    return (
        session.name,
        session.algorithm,
        terminal.figure(counter.rounds),
        terminal.figure(counter.mistakes),
        terminal.regret(counter),
        terminal.figure(counter.pending),
        terminal.bound(counter),
    )
