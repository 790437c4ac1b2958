"""Learning an OR of a few bits among ever more irrelevant ones."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from regretless.experiments import style
from regretless.experiments.lab import Lab, reported
from regretless.experiments.style import column, grouped
from regretless_client import InvalidInput, SessionFields

K = 3
_BLOCK = 1_000
# Each learner's name, with the growth of its bound.
_BOUNDS = {
    "perceptron": "O(k d)",
    "normalised Winnow": "O(k² log d)",
    "Winnow, dividing": "O(k log d)",
    "Winnow, zeroing": "O(k log d)",
    "halving": "O(k log d)",
}


class Row(NamedTuple):
    learner: str
    d: int
    rounds: int
    model_errors: int
    bound: float
    bound_status: str


def measure(lab: Lab, widths: Sequence[int] = (8, 16, 32, 64, 128, 256, 512, 1024)) -> list[Row]:
    rows = []
    for d, learner in lab.progress(list(product(widths, _BOUNDS))):
        try:
            rows.append(_learn_until_quiet(lab, learner, d))
        except InvalidInput as refusal:
            # That halving cannot list so many disjunctions is part of the lesson.
            if refusal.code != "class_too_large":
                raise
    return rows


def _learn_until_quiet(lab: Lab, learner: str, d: int) -> Row:
    random = lab.random(d)  # so every learner sees the same stream
    relevant = random.choice(d, K, replace=False)
    with lab.session(**_fields(learner, d, relevant)) as session:
        errors = 0
        while True:
            x = random.integers(2, size=(_BLOCK, d), dtype=np.uint8)
            x[:, relevant] = random.random((_BLOCK, K)) > 0.5 ** (1 / K)  # half are positive
            y = np.where(x[:, relevant].any(axis=1), 1, -1)
            counter = session.update_batch(x, y, rows=False).counter
            if counter.model_errors == errors:
                bound, status = reported(counter.bound), reported(counter.bound_status)
                return Row(learner, d, counter.rounds, errors, bound, status)
            errors = reported(counter.model_errors)


def _fields(learner: str, d: int, relevant: NDArray[np.int64]) -> SessionFields:
    if learner == "perceptron":
        # Only the bound reads the comparator. Its last weight is the intercept's.
        comparator = [2 * (bit in relevant) for bit in range(d)] + [-1]
        return {
            "algorithm": "perceptron",
            "params": {"comparator": comparator},
            "features": {"dimension": d, "intercept": True},
        }
    algorithm, params = {
        "normalised Winnow": ("normalized_winnow", {}),
        "Winnow, dividing": ("winnow", {"demotion": "divide"}),
        "Winnow, zeroing": ("winnow", {"demotion": "zero"}),
        "halving": ("disjunction_halving", {}),
    }[learner]
    return {"algorithm": algorithm, "params": {"k": K, **params}, "features": {"dimension": d}}


def draw(rows: list[Row]) -> Figure:
    figure = style.page(
        "Irrelevant features cost the perceptron dearly, and Winnow and halving very little",
        f"The label is an OR of k = {K} of the d bits; the others are coin flips. Each learner "
        f"plays the same stream until a batch of {_BLOCK:,} rounds has no mistake.",
        height=7.2,
    )
    together, *panels = figure.subplots(2, 3, sharex=True, sharey=True).flat
    widths = list(grouped(rows, "d"))
    for index, (learner, runs) in enumerate(grouped(rows, "learner").items()):
        axes, look = panels[index], style.series(index)
        d, errors = column(runs, "d"), column(runs, "model_errors")
        together.plot(d, errors, **look)
        bound = f"bound, {_BOUNDS[learner]}"
        axes.plot(d, column(runs, "bound"), color=style.INK, label=bound, **style.BOUND)
        axes.plot(d, errors, label="mistakes", **look)
        style.label_point(axes, d[-1], errors[-1], f"{errors[-1]:,}", xytext=(0, -15))
        axes.set_title(learner[0].upper() + learner[1:])
        axes.legend(loc="upper left")
        if d[-1] < widths[-1]:
            note = {"xytext": (12, -4), "ha": "left", "color": style.GREY}
            style.label_point(axes, d[-1], errors[-1], "class too\nlarge", **note)
    together.set_title("All five together")
    style.logarithmic(together.xaxis, widths)
    style.logarithmic(together.yaxis)
    together.set_ylim(bottom=1)
    together.margins(x=0.08)
    for axes in together, *panels:
        axes.set(xlabel="features, d (log scale)", ylabel="mistakes (log scale)")
        axes.label_outer()
    return figure
