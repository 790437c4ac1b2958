"""`regretless demo`: a few live sessions on synthetic data, each with one thing to show."""

import time
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np
from numpy.random import Generator

from regretless.cli import terminal
from regretless_client import Client, Conflict, Counter, Session, SessionFields

HEAD_START = 2000
ROUNDS_A_TICK = 20
TICK_SECONDS = 0.5

SEPARATOR = np.array([4, -3, 2, 2, -1, 1, 1, 0, 0, 0]) / 6
MARGIN = 0.1
TASTES = {"price": -3.0, "rating": 2.0, "discount": 1.5, "delivery_days": -1.0, "photos": 0.5}
ROUNDS_A_SEASON = 1300
SIDE = 16
CLICK_RATES = {"sunrise": 0.3, "forest": 0.5, "ocean": 0.7, "slate": 0.2}
FORECASTERS = ["almanac", "radar", "satellite", "shepherd"]


def _separable(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Points pushed more than the margin away from a hyperplane."""
    x = random.normal(scale=0.25, size=(count, len(SEPARATOR)))
    y = np.where(x @ SEPARATOR > 0, 1, -1)
    x += np.outer(y * MARGIN, SEPARATOR)
    return session.learn(x, y).counter


def _drifting(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Shoppers whose view of price turns round each season."""
    x = random.normal(size=(count, len(TASTES)))
    tastes = np.tile(list(TASTES.values()), (count, 1))
    tastes[:, 0] *= (-1) ** (np.arange(first, first + count) // ROUNDS_A_SEASON)
    buys = (x * tastes).sum(axis=1) + random.normal(scale=0.4, size=count) > 0
    features = (dict(zip(TASTES, row, strict=True)) for row in x.tolist())
    return session.learn(features, np.where(buys, "buys", "leaves")).counter


def _shapes(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Noisy pictures of a ring or a cross, which the weights come to resemble."""
    across, down = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2)
    ring = np.exp(-(((np.hypot(across, down) - 0.72) / 0.16) ** 2))
    cross = np.exp(-((np.minimum(np.abs(across), np.abs(down)) / 0.16) ** 2))
    is_ring = random.random(count) < 0.5
    pictures = np.where(is_ring[:, None, None], ring, cross)
    pictures += random.normal(scale=2.0, size=pictures.shape)
    return session.learn(pictures, np.where(is_ring, "ring", "cross")).counter


def _clicks(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Visitors who click each banner at its own rate, and come a few at a time."""
    for size in np.diff([*range(0, count, ROUNDS_A_TICK), count]).tolist():
        pulls = session.pull_batch(size)
        clicked = random.random(size) < [CLICK_RATES[str(arm)] for arm in pulls.arm]
        counter = session.reward_batch(pulls.id, clicked.astype(float), rows=False).counter
    return counter


def _forecasts(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Forecasters who each do best at their own time of year, so the lead keeps changing."""
    year = 2 * np.pi * np.arange(first, first + count) / 365
    weather = 15 + 8 * np.sin(year)
    lateness = np.linspace(0, 2 * np.pi, len(FORECASTERS), endpoint=False)
    errors = (1.2 + 0.5 * np.sin(year[:, None] + lateness)) * random.normal(size=(count, 1))
    rows = (weather[:, None] + errors).tolist()
    forecasts = (dict(zip(FORECASTERS, row, strict=True)) for row in rows)
    return session.learn(forecasts, weather).counter


class Scene(NamedTuple):
    name: str
    shows: str
    fields: SessionFields
    play: Callable[[Session, Generator, int, int], Counter]


SCENES = [
    Scene(
        "demo-margin",
        "a perceptron that stays under its proved bound",
        {"algorithm": "perceptron", "params": {"comparator": (SEPARATOR / MARGIN).tolist()}},
        _separable,
    ),
    Scene(
        "demo-drift",
        "a classifier that recovers each time tastes change",
        {"algorithm": "logistic", "params": {"half_life": 150}, "labels": ["leaves", "buys"]},
        _drifting,
    ),
    Scene(
        "demo-shapes",
        "an SVM whose weights draw a ring and a cross",
        {"algorithm": "svm", "params": {"l2": 0.01}, "labels": ["cross", "ring"]},
        _shapes,
    ),
    Scene(
        "demo-banner",
        "a bandit that estimates its regret, with an interval",
        {"algorithm": "thompson", "arms": list(CLICK_RATES), "seed": 1},
        _clicks,
    ),
    Scene(
        "demo-simulation",
        "a bandit whose regret is exact, as the true means are declared",
        {
            "algorithm": "epsilon_greedy",
            "params": {"c": 2, "min_gap": 0.2, "means": list(CLICK_RATES.values())},
            "arms": list(CLICK_RATES),
            "seed": 1,
        },
        _clicks,
    ),
    Scene(
        "demo-forecast",
        "a blend of forecasts that keeps up with the best of them",
        {"algorithm": "hedge"},
        _forecasts,
    ),
]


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
        client = Client(url)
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
    try:
        return client.session(scene.name, **scene.fields)
    except Conflict as error:
        raise click.ClickException(
            f"A session named {scene.name} already exists with other settings, and was left "
            f"alone. To run the demo, delete it: DELETE {client.url}/v1/sessions/{scene.name}"
        ) from error
