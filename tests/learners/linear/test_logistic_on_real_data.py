"""One default for all, in file order, against the fewest mistakes of River and Vowpal Wabbit."""

import csv
import re
from itertools import pairwise

import numpy as np
import pytest

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Lesson
from regretless.learners.linear.logistic import Logistic, LogisticParams
from regretless.numerics.rows import Rows
from tests.support.needs import shared_data

PEERS = {
    "phishing.csv": 134,
    "agaricus.txt.train": 27,
    "heart_scale": 46,
    "a1a.t": 4796,
    "sms_spam.tsv": 104,
    "mnist_3v5.npz": 540,
    "segment.csv": 404,
}


def named_examples(path):
    lines = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    if path.suffix == ".csv":
        for *cells, label in csv.reader(lines[1:]):
            yield dict(enumerate(cells)), label
    elif path.suffix == ".tsv":
        for label, text in (line.split("\t", 1) for line in lines):
            yield dict.fromkeys(re.findall(r"\w+", text.lower()), 1), label
    else:
        for label, *pairs in map(str.split, lines):
            yield dict(pair.split(":") for pair in pairs), label


def load(name):
    """Rows with the intercept as their last entry, labels, and the intercept's column."""
    path = shared_data(name)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            x, labels = arrays["x_train"].reshape(-1, 784), arrays["y_train"].tolist()
        return Rows.of(*np.c_[x, np.ones(len(x))]), labels, 784
    columns, indptr, indices, values, labels = {None: 0}, [0], [], [], []
    for x, label in named_examples(path):
        for feature, value in (*x.items(), (None, 1)):
            indices.append(columns.setdefault(feature, len(columns)))
            values.append(float(value))
        indptr.append(len(indices))
        labels.append(label)
    return Rows(np.array(indptr), np.array(indices, np.int32), np.array(values)), labels, 0


def mistakes(rows, labels, intercept, declared):
    classes = sorted(set(labels)) if declared else list(dict.fromkeys(labels))
    y, width = np.array([classes.index(label) for label in labels]), int(rows.indices.max()) + 1
    learner = Logistic(LogisticParams(), Setup())
    firsts = [] if declared else [labels.index(label) for label in classes]
    cuts = sorted({0, *firsts, *(first + 1 for first in firsts), len(y)})
    known = len(classes) * declared
    for start, stop in pairwise(cuts):
        learner.grow(Shape(width, known + (start in firsts), intercept))
        learner.learn(Lesson(rows.between(start, stop), y[start:stop], known))
        known = learner.shape.choices
    return learner.tally().model_errors


@pytest.fixture(scope="module")
def files():
    return {name: load(name) for name in PEERS}


@pytest.mark.parametrize("declared", [False, True])
def test_it_beats_the_best_peers_overall_and_is_never_far_behind(files, declared):
    ratios = {name: mistakes(*files[name], declared) / PEERS[name] for name in PEERS}
    assert max(ratios.values()) <= 1.25, ratios
    assert np.log(list(ratios.values())).mean() <= 0, ratios
