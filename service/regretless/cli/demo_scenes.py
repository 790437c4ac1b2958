"""The sessions of `regretless demo`, each on synthetic data and with one thing to show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from regretless_client import Counter, Session, SessionFields

ROUNDS_A_TICK = 20

SEPARATOR = np.array([4, -3, 2, 2, -1, 1, 1, 0, 0, 0]) / 6
MARGIN = 0.1
TASTES = {"price": -3.0, "rating": 2.0, "discount": 1.5, "delivery_days": -1.0, "photos": 0.5}
ROUNDS_A_SEASON = 1300
SIDE = 16
CLICK_RATES = {"sunrise": 0.3, "forest": 0.5, "ocean": 0.7, "slate": 0.2}
FORECASTERS = ["almanac", "radar", "satellite", "shepherd"]
CALM_NOTES = ["thanks for the quick help", "how do I add a seat", "love the new reports", ""]
CROSS_NOTES = ["too expensive for us", "the export is broken again", "how do I get a refund"]
MINUTES_A_KM = {"bike": 4.0, "scooter": 2.5, "van": 3.0}
TOPICS = ["cooking", "football", "science", "travel"]
FAVOURITE_TOPICS = {"morning": "science", "noon": "cooking", "evening": "football"}


def _customers(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Those who seldom log in cancel, but so do heavy users of the small plan: no line fits."""
    logins, small = random.integers(0, 40, count), random.random(count) < 0.5
    cross = random.random(count) < 0.25
    odds = np.exp(-4.5 + 6 * (logins < 6) + 6 * (small & (logins > 30)) + 3 * cross)
    events = [
        {
            "plan": "small" if small[row] else "team",
            "usage": {"logins": int(logins[row]), "seats": int(random.integers(1, 9))},
            "note": str(random.choice(CROSS_NOTES if cross[row] else CALM_NOTES)),
        }
        for row in range(count)
    ]
    cancels = random.random(count) < odds / (1 + odds)
    return session.learn(events, np.where(cancels, "cancels", "stays")).counter


def _deliveries(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Minutes on the road, where vans alone are caught in the evening rush."""
    km, hour = random.uniform(0.5, 12, count).round(1), random.integers(8, 22, count)
    vehicle = random.choice(list(MINUTES_A_KM), count)
    pace = np.array([MINUTES_A_KM[name] for name in vehicle])
    pace *= 1 + (vehicle == "van") * (abs(hour - 17) <= 1)
    minutes = 8 + km * pace + random.normal(scale=2, size=count)
    rows = zip(km.tolist(), hour.tolist(), vehicle.tolist(), strict=True)
    events = [dict(zip(("km", "hour", "vehicle"), row, strict=True)) for row in rows]
    return session.learn(events, minutes.round(1)).counter


def _readers(session: Session, random: Generator, first: int, count: int) -> Counter:
    """Readers whose favourite topic depends on the time of day, and stories that never recur."""
    for size in _arrivals(count):
        times = random.choice(list(FAVOURITE_TOPICS), size).tolist()
        stories: list[list[Any]] = [
            [
                {"id": f"{topic}-{random.integers(1000)}", "x": {"topic": topic}}
                for topic in random.permutation(TOPICS).tolist()
            ]
            for _ in times
        ]
        ranked = session.rank_batch(stories, x=[{"time_of_day": time} for time in times])
        liked = [
            str(ranking[0].id).startswith(FAVOURITE_TOPICS[time])
            for ranking, time in zip(ranked.ranking, times, strict=True)
        ]
        clicked = random.random(size) < np.where(liked, 0.5, 0.1)
        counter = session.reward_batch(ranked.id, clicked.astype(float), rows=False).counter
    return counter


def _arrivals(count: int) -> list[int]:
    """The sizes of the groups in which so many visitors come."""
    return [min(ROUNDS_A_TICK, count - start) for start in range(0, count, ROUNDS_A_TICK)]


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
    for size in _arrivals(count):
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
    """challenger: the algorithm of a second session, which follows this one."""

    name: str
    shows: str
    fields: SessionFields
    play: Callable[[Session, Generator, int, int], Counter]
    challenger: str | None = None


SCENES = [
    Scene(
        "demo-churn",
        "a classifier of raw events, which beats its linear challenger",
        {
            "algorithm": "auto_classifier",
            "labels": ["stays", "cancels"],
            "features": {"text": ["note"]},
        },
        _customers,
        challenger="logistic",
    ),
    Scene(
        "demo-delivery",
        "a regressor whose intervals hold nine targets in ten",
        {"algorithm": "auto_regressor"},
        _deliveries,
    ),
    Scene(
        "demo-test",
        "a test of four banners that names its winner",
        {"algorithm": "auto_bandit", "arms": list(CLICK_RATES), "seed": 1},
        _clicks,
    ),
    Scene(
        "demo-stories",
        "a ranker that learns who reads what, and its gain",
        {"algorithm": "auto_ranker", "seed": 1},
        _readers,
    ),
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
