"""Ranking problems whose true values are known, each hard in one way.

A world yields requests: the context, the candidates, and each one's chance of a click in the
first slot.
"""

from itertools import count

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def _catalogue(rng, size, topics):
    """Items with a topic, and an appeal that only their ids can tell."""
    topic = rng.integers(topics, size=size)
    items = [{"id": f"item-{i}", "x": {"topic": f"t{t}"}} for i, t in enumerate(topic)]
    return items, topic, rng.normal(0, 0.4, size)


def rare_clicks(rng):
    """Half a percent of random choices are clicked."""
    (items, topic, appeal), liking = _catalogue(rng, 100, 5), rng.normal(0, 0.7, (4, 5))
    while True:
        segment, offer = rng.integers(4), rng.choice(100, 12, replace=False)
        chances = sigmoid(-5.6 + liking[segment, topic[offer]] + appeal[offer])
        yield {"segment": f"s{segment}"}, [items[i] for i in offer], chances


def drift(rng):
    """What each segment likes is drawn afresh every 4,000 requests."""
    items, topic, appeal = _catalogue(rng, 100, 6)
    while True:
        liking = rng.normal(size=(4, 6))
        for _ in range(4000):
            segment, offer = rng.integers(4), rng.choice(100, 15, replace=False)
            chances = sigmoid(-2.5 + liking[segment, topic[offer]] + appeal[offer])
            yield {"segment": f"s{segment}"}, [items[i] for i in offer], chances


def bare_ids(rng):
    """Ten candidates with no features, under eight correlated numbers of very different sizes."""
    items, slopes = [{"id": f"offer-{i}"} for i in range(10)], rng.normal(0, 0.4, (10, 8))
    mixing = np.eye(8) + rng.normal(0, 0.4, (8, 8))
    sizes = 10.0 ** rng.uniform(-2, 5, 8)
    while True:
        hidden = rng.normal(size=8)
        numbers = (mixing @ hidden + 4) * sizes
        x = {f"n{i}": float(f"{number:.5g}") for i, number in enumerate(numbers)}
        yield x, items, sigmoid(-2 + slopes @ hidden)


def clutter(rng):
    """One field of the context matters. Twelve do not, and one is new in every request."""
    (items, topic, appeal), liking = _catalogue(rng, 100, 6), rng.normal(size=(4, 6))
    for item in items:
        item["x"] |= {"shelf": f"h{rng.integers(8)}", "grams": int(rng.integers(50, 5000))}
    for visit in count():
        segment, offer = rng.integers(4), rng.choice(100, 15, replace=False)
        x = {"segment": f"s{segment}", "visit": f"v-{visit}"}
        x |= {f"c{i}": f"k{value}" for i, value in enumerate(rng.integers(5, size=6))}
        x |= {f"n{i}": round(value, 1) for i, value in enumerate(rng.normal(50, 9, 6).tolist())}
        chances = sigmoid(-3 + liking[segment, topic[offer]] + appeal[offer])
        yield x, [items[i] for i in offer], chances


# Each with its number of requests and of slots.
WORLDS = {
    "rare clicks": (rare_clicks, 30_000, 2),
    "drift": (drift, 16_000, 2),
    "bare ids": (bare_ids, 8_000, 1),
    "clutter": (clutter, 8_000, 2),
}
