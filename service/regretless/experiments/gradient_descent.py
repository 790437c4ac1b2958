"""A rate that adapts, against one fixed in advance from the largest gradient G and horizon T."""

from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from regretless.experiments import style
from regretless.experiments.lab import Lab, reported
from regretless.experiments.style import column, grouped

_DIMENSION = 5
_LEAN = 0.5  # of the gradients towards one side, so that there is something to learn
_RATES = {"adaptive": "adaptive rate, told nothing", "fixed": "fixed rate, from G and T"}


class Case(NamedTuple):
    title: str
    length: float  # of every gradient but one, which has the length G = 1
    planned: float  # the share of the rounds that the fixed rate is told of


CASES = {
    "as planned": Case("G and T describe the stream:\nfixed has a small edge", 1.0, 1.0),
    "small gradients": Case(
        "One gradient reaches G, the rest G/30:\nfixed is too timid", 1 / 30, 1
    ),
    "longer run": Case("The stream lasts 100 T rounds:\nfixed is too bold", 1.0, 0.01),
}


class Row(NamedTuple):
    case: str
    rate: str
    rounds: int
    regret: float
    bound: float
    bound_status: str


def measure(lab: Lab, rounds: int = 10_000) -> list[Row]:
    directions = lab.random().normal(size=(rounds, _DIMENSION))
    directions[:, 0] += _LEAN
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rows = []
    for name, rate in lab.progress(list(product(CASES, _RATES))):
        case = CASES[name]
        gradients = case.length * directions
        gradients[rounds // 2] = directions[rounds // 2]
        plan = {"max_gradient": 1, "horizon": max(1, round(case.planned * rounds))}
        params = {"domain": {"type": "ball", "radius": 1}, **(plan if rate == "fixed" else {})}
        with lab.session(algorithm="gradient_descent", params=params) as learner:
            learner.update_batch(gradient=gradients, rows=False)
            for point in learner.curve().points:
                regret, bound = reported(point.regret), reported(point.bound)
                status = reported(point.bound_status)
                rows.append(Row(name, rate, point.rounds, regret, bound, status))
    return rows


def draw(rows: list[Row]) -> Figure:
    figure = style.page(
        "Gradient descent need not know the largest gradient G or the horizon T",
        f"Noisy linear costs on the unit ball in {_DIMENSION} dimensions. Regret is exact, against "
        "the best fixed point so far. Each panel has its own scale.",
        height=5.4,
    )
    panels = figure.subplots(1, len(CASES))
    for axes, (name, runs) in zip(panels, grouped(rows, "case").items(), strict=True):
        for index, (rate, curve) in enumerate(grouped(runs, "rate").items()):
            look, rounds, end = style.series(index), column(curve, "rounds"), curve[-1]
            axes.plot(rounds, column(curve, "regret"), markevery=[-1], label=_RATES[rate], **look)
            bounds = column(curve, "bound")
            axes.plot(rounds, bounds, color=look["color"], label="its bound", **style.BOUND)
            beside = {"xytext": (6, -3), "ha": "left", "color": look["color"]}
            style.label_point(axes, end.rounds, end.regret, f"{end.regret:,.0f}", **beside)
        axes.set(title=CASES[name].title, xlabel="rounds", ylabel="regret")
        axes.set_xlim(0, 1.12 * runs[-1].rounds)
        axes.set_ylim(0, 1.35 * max(column(runs, "bound")))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:,g}")
        axes.locator_params(axis="x", nbins=3)
        axes.legend(loc="upper left")
    return figure
