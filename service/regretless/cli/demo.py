"""`regretless demo`: keeps a few sessions learning, for the dashboard to show."""

import time
from contextlib import suppress

import click
import numpy as np

from regretless.cli import terminal
from regretless.cli.demo_scenes import ROUNDS_A_TICK, SCENES, Scene
from regretless_client import Client, Conflict, Session

HEAD_START = 2000
TICK_SECONDS = 0.5
COMPILING_SECONDS = 600  # far more than a first use takes, even on a slow and busy machine


@click.command()
@terminal.url_option
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    default=120,
    show_default=True,
    help="How long to keep the sessions live.",
)
def demo(url: str | None, seconds: float) -> None:
    """Feed a few live sessions for the dashboard.

    Their names begin with demo-. Running it again carries on where they stopped.
    """
    try:
        client = Client(url, timeout=COMPILING_SECONDS)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    try:
        with terminal.refusals(), client:
            _run(client, seconds)
    except KeyboardInterrupt:
        click.echo()
    click.echo("Stopped. The sessions stay, and running this again carries them on.")


def _run(client: Client, seconds: float) -> None:
    terminal.note("Opening the sessions. The first time, their algorithms take a while to compile.")
    sessions = [_open(client, scene) for scene in SCENES]
    rounds = [session.info.counter.rounds for session in sessions]
    click.echo(f"Watch at {client.url}/ for {seconds:g} seconds; Ctrl-C stops sooner.\n")
    for scene in SCENES:
        click.echo(f"  {scene.name:<17}{scene.shows}")
    click.echo()

    deadline = time.monotonic() + seconds
    while True:
        for index, (scene, session) in enumerate(zip(SCENES, sessions, strict=True)):
            first = rounds[index]
            count = max(ROUNDS_A_TICK, HEAD_START - first)
            random = np.random.default_rng([index, first])
            rounds[index] = scene.play(session, random, first, count).rounds
        if time.monotonic() >= deadline:
            return
        time.sleep(TICK_SECONDS)


def _open(client: Client, scene: Scene) -> Session:
    challenger = f"{scene.name}-challenger"
    try:
        session = client.session(scene.name, **scene.fields)
    except Conflict as error:
        session = client.session(scene.name)
        # Promoting its challenger gives a session other settings, but it is still the demo's.
        if challenger not in (session.info.followers or ()):
            raise click.ClickException(
                f"A session named {scene.name} already exists with other settings, and was left "
                f"alone. To run the demo, delete it: DELETE {client.url}/v1/sessions/{scene.name}"
            ) from error
    if scene.challenger and not session.info.followers:
        with suppress(Conflict):  # the name is someone else's, and the scene can do without
            session.fork(challenger, algorithm=scene.challenger, follow=True)
    return session
