"""Run one experiment, and write its picture with the figures behind it."""

import csv
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from regretless.experiments.digits import Digits, bundled_digits
from regretless.experiments.lab import Lab
from regretless.experiments.style import house_style


def run(name: str, lab: Lab, out: Path, digits: Digits | None = None) -> list[Path]:
    """Returns the files written. Only `svm` reads `digits`."""
    experiment = import_module(f"regretless.experiments.{name.replace('-', '_')}")
    if name == "svm":
        result = experiment.measure(lab, digits or bundled_digits())
        tables = {name: result.trials, f"{name}-weights": result.weights}
    else:
        result = experiment.measure(lab)
        tables = {name: result}
    written = [_write_table(out / f"{stem}.csv", rows) for stem, rows in tables.items()]
    picture = out / f"{name}.png"
    with house_style():
        experiment.draw(result).savefig(picture)
    return [picture, *written]


def _write_table(path: Path, rows: Sequence[NamedTuple]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0]._fields, *rows])
    return path
