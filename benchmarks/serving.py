"""An error is the share of mistakes, or the mean absolute error, of the answers that were served.
Each set is cut at 15,000 rows. LightGBM runs at its defaults, with native categories and a date's
day, weekday and day of the year. It is fitted again, on every label that is known, each time those
have grown by a tenth.

- **at once:** each label comes before the next row. The first 200 rows are not scored.
- **ahead:** the first 40% are loaded. Then each block, such as a day, is predicted without ids, and
  its labels come afterwards.
- **sorted:** 4,000 random rows, or two thirds of a smaller set, come in order of their target. Then
  half as many others are predicted.
- **long:** 100,000 made-up rows whose class depends on products of thresholds, at once. The last
  10,000 are scored.
"""

from datetime import date
from math import ceil
from statistics import geometric_mean
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd

import regretless
from benchmarks.harness import streams
from benchmarks.harness.tables import Table, number

TITLE = "What the default learners serve, against LightGBM"
_MOST_ROWS = 15_000
_BLOCKS = {"elec2": 48, "flights": 800, "bike": 24, "hotel": 250, "covertype": 500, "gas": 200}
_AMOUNTS = (*streams.NUMBERS, "hotel")


class Trial(NamedTuple):
    """Rows in the order in which they come. From `known` on, each `block` is predicted together."""

    x: pd.DataFrame
    y: np.ndarray
    known: int
    block: int

    @property
    def classifies(self):
        return self.y.dtype.kind != "f"

    def error(self, served):
        misses = np.subtract(served, self.y[self.known :])
        return np.mean(misses != 0 if self.classifies else np.abs(misses))


def run(bench):
    table, means = Table("Labels", "Set", "Regretless", "LightGBM", "Ratio"), []
    for protocol, trials in protocols(bench).items():
        ratios = []
        for name, trial in trials.items():
            ours, theirs = trial.error(served(trial)), trial.error(refitted(trial))
            ratios.append(ours / theirs)
            table.add(protocol, name, number(ours), number(theirs), f"{ratios[-1]:.2f}")
        means.append(f"{protocol} {geometric_mean(ratios):.2f}")
    return f"{table}\n\nGeometric means: {', '.join(means)}."


def protocols(bench):
    def read(name):
        stream = streams.load(name).head(bench.size(_MOST_ROWS))
        y = (
            np.array(stream.y, float)
            if name in _AMOUNTS
            else pd.factorize(pd.Series(stream.y), True)[0]
        )
        x = pd.DataFrame(stream.x)
        return x.astype({column: str for column in x if isinstance(x[column][0], date)}), y

    def ahead(name):
        x, y = read(name)
        return Trial(x, y, known=len(y) * 2 // 5, block=_BLOCKS[name])

    return {
        "at once": {
            name: Trial(*read(name), known=200, block=1)
            for name in ("adult", "telco", "diamonds", "letter", "abalone")
        },
        "ahead": {name: ahead(name) for name in _BLOCKS},
        "sorted": {name: by_target(*read(name)) for name in ("letter", "telco", "diamonds")},
        "long": {"thresholds": thresholds(bench.size(100_000))},
    }


def by_target(x, y):
    chosen = np.random.default_rng(0).permutation(len(y))[:6_000]
    known = len(chosen) * 2 // 3
    chosen[:known] = sorted(chosen[:known], key=y.__getitem__)
    return Trial(x.iloc[chosen], y[chosen], known, block=len(chosen) - known)


def thresholds(rows):
    """30 products of the signs of two or three of the first 12 of 20 numbers add up to log odds."""
    rng = np.random.default_rng(0)
    x, odds = rng.uniform(-1, 1, (rows, 20)), np.zeros(rows)
    for size in rng.integers(2, 4, 30):
        above = x[:, rng.permutation(12)[:size]] > rng.uniform(-0.6, 0.6, size)
        odds += rng.choice([-2, 2]) * np.where(above.sum(axis=1) % 2, -1, 1)
    y = odds - np.median(odds) > rng.logistic(size=rows)
    return Trial(pd.DataFrame(x).add_prefix("x"), y.astype(int), known=rows * 9 // 10, block=1)


def served(trial):
    x, y, known, block = trial
    algorithm = "auto_classifier" if trial.classifies else "auto_regressor"
    model, answers = regretless.Model(algorithm=algorithm, seed=0), []
    model.learn(x[:known], y[:known])
    if block == 1:
        return model.update_batch(x[known:], y[known:]).prediction
    for start in range(known, len(y), block):
        rows = slice(start, start + block)
        answers += model.predict_batch(x[rows]).prediction
        model.learn(x[rows], y[rows])
    return answers


def refitted(trial):
    x, (_, y, known, block) = for_lightgbm(trial.x), trial
    peer, answers = lightgbm.LGBMClassifier if trial.classifies else lightgbm.LGBMRegressor, []
    while known < len(y):
        until = known + block * ceil(known / 10 / block)
        model = peer(n_jobs=1, verbose=-1).fit(x[:known], y[:known])
        answers += model.predict(x[known:until]).tolist()
        known = until
    return answers


def for_lightgbm(x):
    columns = []
    for name, column in x.items():
        if name.endswith("date") and column.dtype.kind != "f":
            days = pd.to_datetime(column)
            columns += [days.map(pd.Timestamp.toordinal), days.dt.dayofweek, days.dt.dayofyear]
        else:
            columns.append(column if column.dtype.kind in "biuf" else column.astype("category"))
    return pd.concat(columns, axis=1, ignore_index=True).add_prefix("c")
