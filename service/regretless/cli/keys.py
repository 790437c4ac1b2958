"""`regretless keys`: creating, listing and revoking keys for some sessions only."""

import json
from typing import get_args

import click

from regretless.cli import terminal
from regretless_client.replies import Access, KeyEntry

_COLUMNS = ("ID", "SESSIONS", "ACCESS", "CREATED", "NOTE")


@click.group()
def keys() -> None:
    """Create, list and revoke keys for some sessions only.

    Put one of the server's REGRETLESS_API_KEYS in REGRETLESS_API_KEY.
    """


@keys.command()
@click.argument("sessions")
@click.option(
    "--access",
    type=click.Choice(get_args(Access)),
    required=True,
    help="rounds adds the verbs to read; all also creates, changes and deletes sessions.",
)
@click.option("--note", help="Whose key it is, or what it is for.")
@terminal.url_option
def create(sessions: str, access: Access, note: str | None, url: str | None) -> None:
    """Print a new key for SESSIONS: a name, or a prefix and * in quotes, as in 'acme-*'."""
    with terminal.refusals(), terminal.connect(url) as client:
        made = client.create_key(sessions, access, note=note)
    terminal.note(f"Created {_in_words(made)}. Keep it now: it cannot be shown again.")
    click.echo(made.key)


@keys.command("list")
@terminal.url_option
@click.option("--json", "as_json", is_flag=True, help="Print the keys as a JSON list.")
def list_keys(url: str | None, as_json: bool) -> None:
    """List the keys, without their secrets."""
    with terminal.refusals(), terminal.connect(url) as client:
        found = client.list_keys()
    if as_json:
        click.echo(json.dumps([dict(key) for key in found], indent=2))
    elif not found:
        click.echo("There are no keys. To make one: regretless keys create 'acme-*' --access read")
    else:
        rows = [(k.id, k.sessions, k.access, k.created_at[:10], k.note or "") for k in found]
        terminal.echo_table(_COLUMNS, rows)


@keys.command()
@click.argument("key_id", metavar="ID")
@terminal.url_option
def revoke(key_id: str, url: str | None) -> None:
    """Revoke the key with this ID."""
    with terminal.refusals(), terminal.connect(url) as client:
        click.echo(f"Revoked {_in_words(client.revoke_key(key_id))}.")


def _in_words(key: KeyEntry) -> str:
    return f"the key {key.id}, with the access {key.access} to {key.sessions}"
