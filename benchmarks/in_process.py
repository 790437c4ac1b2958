"""Each contender starts from the same pandas frame of 18 numbers and two categories, and makes one
pass of predicting and learning, so the time to turn a row into what it takes is counted. River is
its scaler, one-hot encoder and logistic regression, by row and by mini-batch, which predicts
nothing. Vowpal Wabbit is its Python binding, with logistic loss. Memory is the resident size of a
new process whose `Model` takes batches with ids, after a million rounds over that after 100,000.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import vowpalwabbit
from river import compose, linear_model, preprocessing

import regretless
from benchmarks.harness.bench import seconds_taken
from benchmarks.harness.sessions import check_rounds
from benchmarks.harness.tables import MIB, Comparison, Figure
from benchmarks.tables import example_table, vowpal_line

TITLE = "A `Model` in process, against River and Vowpal Wabbit"
_ROWS = 50_000
_BATCH = 1_000


def run(bench):
    frame = example_table(bench.size(_ROWS)).to_pandas()
    ours = {name: partial(learn, name) for name in ("logistic", "auto_classifier")}
    peers = {"River": river_by_row, "River, mini-batches": river_by_batch, "Vowpal Wabbit": vowpal}
    for contender in ours.values():
        contender(frame[:_BATCH])  # compiling and importing are done once
    rates = bench.interleave(
        {name: partial(rate, contender, frame) for name, contender in (ours | peers).items()}
    )
    table = Comparison()
    for name in ours:
        for peer in peers:
            against = Figure(rates[peer], "rows/s", peer)
            table.compare(f"`Model.learn`, `{name}`", Figure(rates[name], "rows/s"), against)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        early, late = pool.submit(resident_sizes, bench.size(1_000_000)).result()
    table.compare("Memory, `logistic`", Figure([late], "MiB"), Figure([early], "MiB", "at a tenth"))
    return table


def rate(contender, frame):
    return len(frame) / seconds_taken(contender, frame)


def learn(algorithm, frame):
    model = regretless.Model(algorithm=algorithm, labels=[-1, 1], seed=0)
    check_rounds(model.learn(frame.drop(columns="y"), frame.y).counter.rounds, len(frame))


def river_by_row(frame):
    numbers = compose.SelectType(float) | preprocessing.StandardScaler()
    categories = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    model = (numbers + categories) | linear_model.LogisticRegression()
    for x in frame.to_dict("records"):
        y = x.pop("y") > 0
        model.predict_one(x)
        model.learn_one(x, y)


def river_by_batch(frame):
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    x, y = pd.get_dummies(frame.drop(columns="y"), dtype=float), frame.y > 0
    for start in range(0, len(frame), _BATCH):
        model.learn_many(x[start : start + _BATCH], y[start : start + _BATCH])


def vowpal(frame):
    model = vowpalwabbit.Workspace("--loss_function logistic --quiet")
    for row in frame.to_dict("records"):
        model.learn(vowpal_line(row).rstrip())
    check_rounds(model.get_weighted_examples(), len(frame))
    model.finish()


def resident_sizes(rounds):
    model, frame = regretless.Model(algorithm="logistic"), example_table(_BATCH).to_pandas()
    x, sizes = frame.drop(columns="y").to_dict("records"), {}
    for done in range(_BATCH, rounds + 1, _BATCH):
        model.update_batch(x, frame.y, id=range(done - _BATCH, done), rows=False)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        sizes[done] = pages * os.sysconf("SC_PAGE_SIZE") / MIB
    return sizes[rounds // 10], sizes[rounds]
