"""The public streams in `../shared/data`, each as a list of events and a list of targets."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv

from benchmarks.harness.bench import Failure

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
CLASSES = (
    *("elec2", "covertype", "flights", "gas", "bananas", "mammography", "letter", "telco"),
    *("adult", "segment", "phishing"),
)
NUMBERS = ("abalone", "wine", "bike", "diamonds")
WIDE = ("sms_spam", "a1a.t", "agaricus", "mnist_3v5")  # where a linear model is hard to beat


class Stream(NamedTuple):
    """`text` lists the fields that hold free text."""

    name: str
    x: list
    y: list
    text: tuple = ()

    @property
    def classifies(self):
        return self.name not in NUMBERS

    def head(self, rows):
        return self._replace(x=self.x[:rows], y=self.y[:rows])


@cache
def load(name):
    if not DATA.is_dir():
        raise Failure("The public data sets are not in ../shared/data.")
    if name == "sms_spam":
        lines = (DATA / "sms_spam.tsv").read_text(encoding="utf-8").rstrip("\n").split("\n")
        y, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
        return Stream(name, [{"text": text} for text in texts], list(y), ("text",))
    if name == "mnist_3v5":
        with np.load(DATA / "mnist_3v5.npz") as arrays:
            return Stream(
                name, arrays["x_train"].reshape(-1, 784).tolist(), arrays["y_train"].tolist()
            )
    if name in WIDE:
        lines = next(DATA.glob(f"{name}*")).read_text().splitlines()
        rows = [(y, (pair.split(":") for pair in pairs)) for y, *pairs in map(str.split, lines)]
        xs = [{f"f{column}": float(value) for column, value in pairs} for _, pairs in rows]
        return Stream(name, xs, [y for y, _ in rows])
    path = next(DATA.glob(f"**/{name}.csv*"))
    table = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(null_values=[""]))
    target = "target" if "target" in table.column_names else table.column_names[-1]
    return Stream(name, table.drop_columns(target).to_pylist(), table[target].to_pylist())


def recorded_errors(name):
    """Peers' results that come with the data: MOA's, and other runs of those run here."""
    with (DATA / "streams" / "peers.csv").open(newline="") as file:
        return {
            f"{row['learner']}, recorded": float(error)
            for row in csv.DictReader(file)
            if row["set"] == name and not row["learner"].startswith("regretless")
            if (error := row["mistakes"] or row["mae"])
        }
