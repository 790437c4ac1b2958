"""One look for every picture: what was measured is solid, and a bound is dashed."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

# The palette of Okabe and Ito, which stays distinct under colour blindness.
BLUE, RED, GREEN, PINK, AMBER = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
COLOURS = (BLUE, RED, GREEN, PINK, AMBER)
MARKERS = ("o", "s", "^", "D", "v")
INK, GREY = "#222222", "#666666"

BOUND: dict[str, Any] = {"linestyle": "--", "linewidth": 1.4}

_SETTINGS: dict[str, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # a file's name may hold a $
    "text.color": INK,
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 2,
    "lines.markersize": 5.5,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
}
_WIDTH_INCHES = 12

_Row = TypeVar("_Row")


def house_style() -> AbstractContextManager[None]:
    """Draw and save inside this. It also sets the user's own matplotlibrc aside."""
    return matplotlib.style.context(["default", _SETTINGS])


def page(headline: str, footnote: str, height: float = 5.0) -> Figure:
    """A figure under the point that it makes, and over the set-up behind it."""
    figure = Figure(figsize=(_WIDTH_INCHES, height))
    figure.suptitle(headline, x=0.01, ha="left", fontsize=14, fontweight="bold")
    figure.supxlabel(footnote, x=0.01, ha="left", fontsize=9, color=GREY)
    return figure


def series(index: int) -> dict[str, Any]:
    """A colour with a marker, so that neither alone has to tell two lines apart."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def logarithmic(axis: Axis, ticks: Iterable[float] | None = None) -> None:
    """A log scale, labelled 1,000 and 0.01 rather than with powers."""
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    if ticks is not None:
        axis.set_ticks(list(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:,.9f}".rstrip("0").rstrip("."))
    )


def label_point(axes: Axes, x: float, y: float, text: str, **look: Any) -> None:
    """Text beside a point; `xytext` is its offset in points."""
    axes.annotate(text, (x, y), textcoords="offset points", fontsize=9, **{"ha": "center", **look})


def column(rows: Iterable[Any], field: str) -> list[Any]:
    return [getattr(row, field) for row in rows]


def grouped(rows: Iterable[_Row], field: str) -> dict[Any, list[_Row]]:
    """The rows by their value of `field`, in order of first appearance."""
    groups: dict[Any, list[_Row]] = {}
    for row in rows:
        groups.setdefault(getattr(row, field), []).append(row)
    return groups
