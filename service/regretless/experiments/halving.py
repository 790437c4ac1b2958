"""Adversaries against halving and the Standard Optimal Algorithm."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from regretless.experiments import style
from regretless.experiments.lab import Lab, reported
from regretless.experiments.style import column, grouped
from regretless_client import Counter, Session

Table = NDArray[np.int64]  # a row for each hypothesis, holding its label for each point

NINE, BINARY = "nine hypotheses", "all labellings"
_NINE_ROWS = ("00000", "01000", "00100", "00010", "00001", "10000", "11000", "10100", "11100")
_NAMES = {"halving": "halving", "standard_optimal": "optimal algorithm"}
_BOUNDS = {"halving": "⌊log₂ 9⌋", "standard_optimal": "Littlestone dimension"}
_OPTIMAL_UP_TO = 8  # points; the Littlestone dimension takes exponential time
_RANDOM_POINTS = 40


class Row(NamedTuple):
    """One round of a duel."""

    hypothesis_class: str
    class_size: int
    algorithm: str
    round: int
    point: int
    prediction: int
    label: int
    mistakes: int
    bound: float
    bound_status: str


def measure(lab: Lab, most_points: int = 10) -> list[Row]:
    nine = np.array([[*map(int, row)] for row in _NINE_ROWS])
    duels = [(NINE, nine, algorithm) for algorithm in _NAMES]
    for points in range(1, most_points + 1):
        bits = np.array(list(product((0, 1), repeat=points)))
        duels.append((BINARY, bits, "halving"))
        if points <= _OPTIMAL_UP_TO:
            duels.append((BINARY, bits, "standard_optimal"))
        if points >= 3:
            duels.append(("5 labels, 2 in play at a point", (bits + range(points)) % 5, "halving"))
            for labels in 3, 5:
                table = lab.random(points).integers(labels, size=(len(bits), _RANDOM_POINTS))
                duels.append((f"{labels} labels, at random", table, "halving"))
    rows = []
    for name, table, algorithm in lab.progress(duels):
        with lab.session(algorithm=algorithm, params={"hypotheses": table.tolist()}) as learner:
            for point, prediction, label, counter in _contradict(learner, table):
                played = counter.rounds, point, prediction, label, reported(counter.mistakes)
                promised = reported(counter.bound), reported(counter.bound_status)
                rows.append(Row(name, len(table), algorithm, *played, *promised))
    return rows


def _contradict(learner: Session, alive: Table) -> Iterator[tuple[int, int, int, Counter]]:
    """Ask about every point, then deny the prediction that leaves most hypotheses standing."""
    points = list(range(alive.shape[1]))
    while True:
        support = (alive[:, :, None] == np.arange(alive.max() + 1)).sum(axis=0)
        predictions = np.array(learner.predict_batch(points).prediction)
        support[predictions[:, None] == np.arange(support.shape[1])] = 0
        if not support.any():
            return
        point, label = divmod(int(support.argmax()), support.shape[1])
        alive = alive[alive[:, point] == label]
        reply = learner.update(point, label)
        yield point, reply.prediction, label, reply.counter


def draw(rows: list[Row]) -> Figure:
    figure = style.page(
        "Halving makes at most log₂|C| mistakes: not always the fewest, but sometimes unavoidable",
        "The adversary sees the learner's predictions and contradicts one, for as long as some "
        "hypothesis of the class C fits all its labels.",
    )
    gap, forced, many = figure.subplots(1, 3)
    last_rounds = {(row.hypothesis_class, row.class_size, row.algorithm): row for row in rows}
    ends = grouped(last_rounds.values(), "hypothesis_class")
    _draw_gap(gap, ends.pop(NINE))
    binary = grouped(ends.pop(BINARY), "algorithm")
    _draw_growth(forced, {_NAMES[algorithm]: duels for algorithm, duels in binary.items()})
    forced.set_title("All labellings of m points:\nboth are forced to the bound")
    _draw_growth(many, ends, first_look=2)
    many.set_title("Halving with more labels:\nthe same bound holds, and can be met")
    for axes in gap, forced, many:
        axes.set_ylabel("mistakes")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper left")
    return figure


def _draw_gap(axes: Axes, ends: list[Row]) -> None:
    places = np.arange(len(ends))
    bars = axes.bar(places, column(ends, "mistakes"), 0.55, color=style.COLOURS)
    axes.bar_label(bars, label_type="center", color="white", fontsize=20, fontweight="bold")
    bounds = column(ends, "bound")
    axes.hlines(bounds, places - 0.42, places + 0.42, color=style.INK, label="bound", **style.BOUND)
    for place, row in enumerate(ends):
        style.label_point(axes, place, row.bound, _BOUNDS[row.algorithm], xytext=(0, 5))
    axes.set_xticks(places, [_NAMES[row.algorithm] for row in ends])
    axes.set(title="Nine hypotheses on five points:\nhalving is not optimal", xlabel="learner")
    axes.set_ylim(0, max(bounds) + 0.75)
    axes.grid(axis="x", visible=False)


def _draw_growth(axes: Axes, lines: dict[str, list[Row]], first_look: int = 0) -> None:
    longest = max(lines.values(), key=len)
    sizes, bounds = column(longest, "class_size"), column(longest, "bound")
    axes.plot(sizes, bounds, color=style.INK, label="bound: log₂|C|", **style.BOUND)
    for index, (label, ends) in enumerate(lines.items(), first_look):
        # Markers alone, every other kind hollow, because they often coincide.
        look = {"markersize": 11, "fillstyle": "none"} if index % 2 else {"markersize": 7}
        points = column(ends, "class_size"), column(ends, "mistakes")
        axes.plot(*points, linestyle="", label=label, **style.series(index), **look)
    style.logarithmic(axes.xaxis, sizes[1::2])
    axes.set(xlabel="hypotheses in the class, |C| (log scale)", ylim=(0, max(bounds) * 1.3))
