"""Bandit problems whose true means are known. A world yields a context and each arm's mean."""

import csv
import gzip
from itertools import cycle

import numpy as np

from benchmarks.harness import streams
from benchmarks.harness.ranking_worlds import sigmoid


def segments(rng):
    """Five offers, and six segments that like them differently."""
    rates = sigmoid(rng.normal(-2.2, 0.4, 5) + rng.normal(0, 0.7, (6, 5)))
    while True:
        segment = rng.integers(6)
        yield {"segment": f"s{segment}"}, rates[segment]


def routing(rng):
    """A small model is best for short, easy requests, and a large one for the rest."""
    while True:
        task, tokens = rng.integers(4), round(rng.lognormal(5.5, 1))
        hard = (-1, -0.3, 0.3, 1)[task] + 0.7 * (np.log(tokens + 1) - 5.5)
        yield (
            {"task": f"t{task}", "tokens": tokens},
            sigmoid(np.array([0.6 - 1.2 * hard, 0.7 - 0.5 * hard, 0.4])),
        )


def slopes(rng):
    """Six arms under ten numbers."""
    weights = rng.normal(0, 0.35, (6, 10))
    while True:
        x = rng.normal(size=10).round(2)
        yield {f"n{i}": value for i, value in enumerate(x.tolist())}, sigmoid(-1.5 + weights @ x)


def minority(rng):
    """One arm is best for all but a sixth of visitors, among fields that do not matter."""
    while True:
        country = rng.integers(6)
        yield (
            {"country": f"c{country}"} | clutter(rng),
            np.array([0.15, 0.1 if country else 0.35, 0.08]),
        )


def favourites(rng):
    """Two of ten arms are popular everywhere, but each of five countries has a favourite."""
    rates = np.full((5, 10), 0.05)
    rates[:, :2], rates[range(5), range(3, 8)] = 0.15, 0.3
    while True:
        country = rng.integers(5)
        yield {"country": f"c{country}"}, rates[country]


def mixed(rng):
    """The arms, rates and fields are drawn afresh for each seed. One or two fields tell the arms
    apart, in all of their values or in a few; others move all arms alike, or nothing."""
    arms = rng.choice([2, 3, 4, 6, 10])
    levels = rng.uniform(-3.3, 0) + rng.normal(0, 0.3, arms)
    sizes, numbers = rng.choice([2, 3, 5, 8, 20], rng.integers(1, 6)), rng.integers(6)
    tables = [np.tile(rng.normal(0, rng.choice([0, 0.5]), (size, 1)), arms) for size in sizes]
    slopes = np.tile(rng.normal(0, rng.choice([0, 0.3], (numbers, 1))), arms)
    for field in rng.permutation(len(sizes) + numbers)[: rng.integers(1, 3)]:
        if field >= len(sizes):
            slopes[field - len(sizes)] += rng.normal(0, 0.6, arms)
        elif rng.random() < 0.5:
            tables[field] += rng.normal(0, 0.7, tables[field].shape)
        else:
            for _ in range(1 + sizes[field] // 4):
                tables[field][rng.integers(sizes[field]), rng.integers(arms)] += rng.uniform(1, 1.8)
    while True:
        values, z = rng.integers(sizes), rng.normal(size=numbers).round(3)
        x = {f"c{i}": f"k{value}" for i, value in enumerate(values)}
        effects = sum(table[value] for table, value in zip(tables, values, strict=True))
        yield (
            x | {f"n{i}": value for i, value in enumerate(z.tolist())},
            sigmoid(levels + effects + z @ slopes),
        )


def covertype(rng):
    """Real: the arms are the classes of a table's rows, in random order, and the right one pays."""
    with gzip.open(streams.DATA / "streams" / "covertype.csv.gz", "rt") as file:
        header, *rows = csv.reader(file)
    classes = np.unique([row[-1] for row in rows])
    for at in cycle(rng.permutation(len(rows))):
        *cells, label = rows[at]
        yield dict(zip(header, map(int, cells), strict=False)), 1.0 * (classes == label)


def clutter(rng):
    x = {f"c{i}": f"k{value}" for i, value in enumerate(rng.integers(5, size=4))}
    return x | {f"n{i}": round(value, 2) for i, value in enumerate(rng.normal(size=4).tolist())}


def noise(*rates):
    """The context says nothing."""

    def world(rng):
        while True:
            yield clutter(rng), np.array(rates)

    return world


# Each with its number of pulls.
WORLDS = {
    "segments": (segments, 10_000),
    "routing": (routing, 5_000),
    "slopes": (slopes, 8_000),
    "minority": (minority, 10_000),
    "favourites": (favourites, 4_000),
    "mixed": (mixed, 8_000),
    "covertype": (covertype, 5_000),
}
NOISE = {
    "noise, two arms": (noise(0.03, 0.04), 20_000),
    "noise, five arms": (noise(0.1, 0.12, 0.15, 0.2, 0.13), 5_000),
}
