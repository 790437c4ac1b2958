"""A separable set of d examples on which the perceptron errs (4^d - 1) / 3 times."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from regretless.experiments import style
from regretless.experiments.lab import Lab, reported
from regretless.experiments.style import column


class Row(NamedTuple):
    d: int
    model_errors: int
    bound: float
    bound_status: str
    weights: list[float]


def measure(lab: Lab, largest: int = 8) -> list[Row]:
    return [_cycle_until_separated(lab, d) for d in lab.progress(range(1, largest + 1))]


def hard_examples(d: int) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Labels alternate from +1, and y_i x_i = e_i - (e_1 + ... + e_(i-1))."""
    y = np.resize(np.array([1, -1], np.int8), d)
    return y[:, None] * (np.eye(d, dtype=np.int8) - np.tri(d, k=-1, dtype=np.int8)), y


def _cycle_until_separated(lab: Lab, d: int) -> Row:
    x, y = hard_examples(d)
    separator = [2**i for i in range(d)]
    with lab.session(algorithm="perceptron", params={"comparator": separator}) as learner:
        # Passes made after the set is separated change nothing, so a batch may hold many.
        passes, errors = 1, 0
        while True:
            reply = learner.update_batch(np.tile(x, (passes, 1)), np.tile(y, passes), rows=False)
            counter = reply.counter
            if counter.model_errors == errors:
                bound, status = reported(counter.bound), reported(counter.bound_status)
                return Row(d, errors, bound, status, learner.model().weights)
            passes, errors = 2 * passes, reported(counter.model_errors)


def draw(rows: list[Row]) -> Figure:
    last = rows[-1]
    figure = style.page(
        f"{last.d} separable examples cost the perceptron {last.model_errors:,} mistakes",
        "The perceptron cycles through the d examples of S(d) until it separates them. A score of "
        "exactly 0 counts as a mistake.",
    )
    growth, weights = figure.subplots(1, 2, width_ratios=(3, 2))
    d, errors = np.array(column(rows, "d")), column(rows, "model_errors")
    label = "margin bound: d (4ᵈ - 1)/3"
    growth.plot(d, column(rows, "bound"), color=style.INK, label=label, **style.BOUND)
    growth.plot(d, errors, label="mistakes, M(d)", **style.series(0))
    growth.plot(d, 2.0 ** (d - 1), ":", color=style.GREY, label="2ᵈ/2, for comparison")
    for row in rows:
        look = {"xytext": (6, -11), "ha": "left", "color": style.BLUE, "fontweight": "bold"}
        style.label_point(growth, row.d, row.model_errors, f"{row.model_errors:,}", **look)
    growth.set(
        title="Each new example multiplies the mistakes by about four",
        xlabel="d, the number of examples and of features",
        ylabel="mistakes until separated (log scale)",
        xticks=d,
        xlim=(0.7, last.d + 0.9),
    )
    style.logarithmic(growth.yaxis)
    growth.set_ylim(bottom=0.4)
    growth.legend(loc="upper left")
    weights.bar_label(weights.bar(d, last.weights, color=style.BLUE), padding=2)
    weights.set(
        title="Why: each weight must beat the sum before it",
        xlabel="feature",
        ylabel=f"final weight, for d = {last.d}",
        xticks=d,
    )
    weights.margins(y=0.08)
    weights.grid(axis="x", visible=False)
    return figure
