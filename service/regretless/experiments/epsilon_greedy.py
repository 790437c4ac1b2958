"""Epsilon_n-greedy on two coins, exploring enough and too little."""

from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from regretless.experiments import style
from regretless.experiments.lab import Lab, growing_batches, reported
from regretless.experiments.style import column, grouped

MEANS = (0.6, 0.4)
_BEST = 0
# A batch's pulls, as a share of all before it. Two calls for every round would take minutes.
_GROWTH = 1 / 3


class Setting(NamedTuple):
    c: float
    d: float
    lesson: str


SETTINGS = {
    "c and d sound": Setting(5, 0.2, "a straight line against log n"),
    "d too large": Setting(5, 1, "usually cheaper, but the bound is linear"),
    "c too small": Setting(0.001, 0.2, "some runs stay on the worse arm"),
}


class Row(NamedTuple):
    """One batch of one run. `regret`, `bound` and `delay_penalty` are totals at its end."""

    setting: str
    c: float
    d: float
    run: int
    rounds: int
    pulls: int
    wrong_pulls: int
    epsilon_over_k: float  # its mean over the batch
    regret: float
    bound: float
    delay_penalty: float
    bound_status: str


def measure(lab: Lab, runs: int = 25, rounds: int = 3_000) -> list[Row]:
    plays = lab.progress(list(product(SETTINGS, range(runs))))
    return [row for setting, run in plays for row in _play(lab, setting, run, rounds)]


def _play(lab: Lab, setting: str, run: int, rounds: int) -> list[Row]:
    c, d, _ = SETTINGS[setting]
    random = lab.random(run)  # so the settings face the same luck
    seed = int(random.integers(2**31))
    payouts = (random.random((rounds, len(MEANS))) < MEANS).astype(float)
    epsilon = np.minimum(1, c * len(MEANS) / (d**2 * np.arange(1, rounds + 1)))
    params = {"c": c, "min_gap": d, "means": MEANS}
    rows = []
    with lab.session(
        algorithm="epsilon_greedy", arms=len(MEANS), params=params, seed=seed
    ) as bandit:
        for batch in growing_batches(rounds, _GROWTH):
            pulls = bandit.pull_batch(batch.stop - batch.start)
            arms = np.array(pulls.arm)
            rewards = payouts[batch][np.arange(len(arms)), arms]
            counter = bandit.reward_batch(pulls.id, rewards, rows=False).counter
            rows.append(
                Row(
                    *(setting, c, d, run, counter.rounds),
                    pulls=len(arms),
                    wrong_pulls=int(np.count_nonzero(arms != _BEST)),
                    epsilon_over_k=float(epsilon[batch].mean()) / len(MEANS),
                    regret=reported(counter.regret),
                    bound=reported(counter.bound),
                    delay_penalty=reported(counter.delay_penalty),
                    bound_status=reported(counter.bound_status),
                )
            )
    return rows


def draw(rows: list[Row]) -> Figure:
    figure = style.page(
        "εₙ-greedy has logarithmic regret, unless it explores too little to undo a bad start",
        f"K = {len(MEANS)} coins that pay with probability {MEANS[0]} and {MEANS[1]}; "
        "εₙ = min(1, cK/(d²n)). Pulls go in batches of a third of the rounds so far, and rewards "
        "wait for the batch's end.\nThe bound allows for that delay. It limits the expected "
        "regret, so a single run (faint lines) may exceed it.",
        height=7.8,
    )
    top, bottom = figure.subplots(2, len(SETTINGS), sharex=True, sharey="row")
    for index, (setting, played) in enumerate(grouped(rows, "setting").items()):
        runs = list(grouped(played, "run").values())
        _draw_regret(top[index], runs, style.COLOURS[index])
        _draw_wrong_pulls(bottom[index], runs, index)
        c, d, lesson = SETTINGS[setting]
        top[index].set_title(f"{setting} (c = {c:g}, d = {d:g}):\n{lesson}")
    style.logarithmic(top[0].xaxis)
    style.logarithmic(bottom[0].yaxis)
    top[0].set(ylabel="pseudo-regret", xlim=(10, rows[-1].rounds * 1.15))
    # Close enough to show the logarithm's straight line; runs that are stuck leave the frame.
    top[0].set_ylim(0, 2.2 * max(row.bound for row in rows if row.setting == rows[0].setting))
    bottom[0].set_ylabel("share of wrong pulls (log scale)")
    return figure


def _by_run(runs: list[list[Row]], field: str) -> NDArray[np.float64]:
    return np.array([column(run, field) for run in runs], float)


def _draw_regret(axes: Axes, runs: list[list[Row]], colour: str) -> None:
    rounds, regret = column(runs[0], "rounds"), _by_run(runs, "regret")
    bound = _by_run(runs, "bound").mean(axis=0)
    axes.plot(rounds, bound, color=style.INK, label="bound on the mean", zorder=3, **style.BOUND)
    label = f"mean of {len(runs)} runs: ends at {regret[:, -1].mean():,.0f}"
    axes.plot(rounds, regret.mean(axis=0), color=colour, linewidth=3, label=label, zorder=4)
    axes.plot(rounds, regret.T, color=colour, linewidth=0.7, alpha=0.3)
    worst = regret[regret[:, -1].argmax()]
    axes.plot(rounds, worst, color=colour, linewidth=1.3, label=f"worst run: {worst[-1]:,.0f}")
    axes.legend(loc="upper left")


def _draw_wrong_pulls(axes: Axes, runs: list[list[Row]], index: int) -> None:
    first = runs[0]
    middles = [row.rounds - (row.pulls - 1) / 2 for row in first]
    share = _by_run(runs, "wrong_pulls").sum(axis=0) / _by_run(runs, "pulls").sum(axis=0)
    seen = np.where(share > 0, share, np.nan)  # a log scale has no place for none
    axes.plot(middles, seen, label="observed", **style.series(index))
    exploring = column(first, "epsilon_over_k")
    axes.plot(middles, exploring, ":", color=style.INK, label="εₙ/K: exploring alone")
    axes.set_xlabel("round n (log scale)")
    axes.legend(loc="lower left")
