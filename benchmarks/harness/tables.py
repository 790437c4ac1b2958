"""Samples and ratios as Markdown."""

from statistics import median
from typing import NamedTuple

MIB = 2**20


class Figure(NamedTuple):
    samples: list
    unit: str
    name: str = ""

    @property
    def value(self):
        return median(self.samples)

    def __str__(self):
        text = f"{number(self.value)} {self.unit}"
        if len(self.samples) > 1 and self.value:
            text += f" ±{(max(self.samples) - min(self.samples)) / 2 / self.value:.0%}"
        return f"{self.name}: {text}" if self.name else text


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Table:
    def __init__(self, *columns):
        self._rows = [columns, ["---"] * len(columns)]

    def add(self, *cells):
        self._rows.append(cells)

    def __str__(self):
        return "\n".join(f"| {' | '.join(map(str, row))} |" for row in self._rows)


class Comparison(Table):
    def __init__(self):
        super().__init__("Work", "Regretless", "Against", "Ratio")

    def compare(self, work, figure, against):
        self.add(work, figure, against, f"{number(figure.value / against.value)}x")

    def report(self, work, figure):
        self.add(work, figure, "", "")
