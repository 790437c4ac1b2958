"""The multiclass perceptron on separable streams of several margins."""

# ruff: noqa: RUF001 (the picture calls the margin gamma)

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from regretless.experiments import style
from regretless.experiments.lab import Lab, growing_batches, reported
from regretless.experiments.style import column, grouped

CLASSES, FEATURES = 4, 20
SEPARATOR = np.eye(CLASSES, FEATURES) / sqrt(CLASSES)  # of unit Frobenius norm


class Row(NamedTuple):
    margin: float
    rounds: int
    model_errors: int
    bound: float
    bound_status: str


def measure(
    lab: Lab, margins: Sequence[float] = (0.01, 0.02, 0.05, 0.1, 0.2), rounds: int = 50_000
) -> list[Row]:
    rows = []
    for margin in lab.progress(margins):
        x, y = separable_stream(lab.random(), margin, rounds)
        # Scaled to a margin of 1 it has no hinge loss, which leaves the bound 2 X^2 / margin^2.
        params = {"comparator": (SEPARATOR / margin).tolist()}
        with lab.session(
            algorithm="multiclass_perceptron", labels=range(CLASSES), params=params
        ) as learner:
            for batch in growing_batches(rounds, 0.25):
                counter = learner.update_batch(x[batch], y[batch], rows=False).counter
                errors, bound = reported(counter.model_errors), reported(counter.bound)
                rows.append(Row(margin, batch.stop, errors, bound, reported(counter.bound_status)))
    return rows


def separable_stream(
    random: np.random.Generator, margin: float, rounds: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Unit vectors that `SEPARATOR` labels with exactly this margin. The rest of each is noise."""
    y = random.integers(CLASSES, size=rounds)
    signal = margin * sqrt(CLASSES)
    noise = random.normal(size=(rounds, FEATURES - CLASSES))
    noise *= sqrt(1 - signal**2) / np.linalg.norm(noise, axis=1, keepdims=True)
    return np.hstack([signal * np.eye(CLASSES)[y], noise]), y


def draw(rows: list[Row]) -> Figure:
    figure = style.page(
        "With a margin of γ, the multiclass perceptron makes at most 2/γ² mistakes",
        f"{CLASSES} classes, {FEATURES} features. Every example has length 1, and a weight matrix "
        "of norm 1 gives its class a lead of γ, the margin.",
    )
    in_time, by_margin = figure.subplots(1, 2, width_ratios=(3, 2), sharey=True)
    streams = grouped(rows, "margin")
    for index, (margin, stream) in enumerate(streams.items()):
        look, end = style.series(index), stream[-1]
        rounds, errors = column(stream, "rounds"), column(stream, "model_errors")
        in_time.plot(rounds, errors, markevery=[-1], label=f"γ = {margin:g}", **look)
        in_time.plot(rounds, column(stream, "bound"), color=look["color"], **style.BOUND)
        by_margin.plot(margin, end.model_errors, zorder=3, markersize=8, **look)
        below = {"xytext": (-6, -14), "ha": "center"}
        style.label_point(by_margin, margin, end.model_errors, f"{end.model_errors:,}", **below)
        style.label_point(by_margin, margin, end.bound, f"{end.bound:,.0f}", xytext=(10, 6))
    in_time.set(
        title="Mistakes (solid) level off under their bound (dashed)",
        xlabel="rounds (log scale)",
        ylabel="mistakes (log scale)",
    )
    ends = [stream[-1] for stream in streams.values()]
    margins, bounds = column(ends, "margin"), column(ends, "bound")
    by_margin.plot(margins, bounds, color=style.INK, label="bound: 2/γ²", **style.BOUND)
    totals = column(ends, "model_errors")
    by_margin.plot(
        margins, totals, color=style.GREY, label=f"mistakes in {ends[0].rounds:,} rounds"
    )
    by_margin.set(
        title="Half the margin, about four times the mistakes", xlabel="margin γ (log scale)"
    )
    by_margin.margins(0.1)
    style.logarithmic(by_margin.xaxis, margins)
    style.logarithmic(in_time.xaxis)
    style.logarithmic(in_time.yaxis)
    in_time.set_ylim(0.8, 2.5 * max(bounds))
    in_time.legend(loc="lower right", ncols=3)
    by_margin.legend(loc="lower left")
    return figure
