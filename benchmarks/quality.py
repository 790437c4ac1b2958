"""Each learner predicts a row and then learns it, in file order, at its defaults. Errors are
mistakes, or mean absolute error for the last four sets. "Best peer" is chosen for each set in
hindsight, from seven River set-ups (with one-hot categories, and scaling where it is not said
otherwise), two of Vowpal Wabbit and repeating the last label, all run here, and from the
results recorded with the data, which add MOA's ensembles. Labels come at once: to a prediction
with an id, or in a whole round. Late ones come 200 to 210 rounds after their predictions. CPU is
the whole server's, with HTTP and the log, for batches of whole rounds.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean

import numpy as np
import orjson

from benchmarks.harness import machine, streams
from benchmarks.harness.peers import peers_for
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import MIB, Table, number

TITLE = "The default learners against River, Vowpal Wabbit and MOA"
_BATCH, _DELAY, _STEP = 5000, 200, 10
_NDJSON = {"content-type": "application/x-ndjson"}
_TIMED = "River AMF"


def run(bench):
    def load(name):
        stream = streams.load(name)
        return stream.head(bench.size(len(stream.y)))

    compared = list(map(load, streams.CLASSES + streams.NUMBERS))
    with bench.server() as server, ProcessPoolExecutor(1) as pool:
        peers = pool.map(score_peers, compared)
        ours = {s.name: score_ours(server, s) for s in (*compared, *map(load, streams.WIDE))}
        peers = dict(zip((s.name for s in compared), peers, strict=True))
    table = Table(
        *("Set", "Best peer", "With ids", "Ratio", "Whole rounds", "Ratio", "Linear"),
        *("Late", "Linear, late", "CPU, µs a row", "River AMF", "MiB", "Coverage"),
    )
    ratios, costs = {"with ids": {}, "whole rounds": {}}, []
    for name, own in ours.items():
        errors, cpu = peers.get(name, ({}, None))
        if errors and not bench.quick:
            errors |= streams.recorded_errors(name)
        best = min(errors, key=errors.get, default=None)
        cells = [name, best and f"{number(errors[best])} ({best})"]
        for way, found in ratios.items():
            found[name] = best and own[way] / errors[best]
            cells += own[way], best and f"{found[name]:.2f}"
        cells += *map(own.get, ("linear", "late", "linear late", "cpu")), cpu, own["size"]
        cells.append(own["coverage"] and f"{own['coverage']:.1%}")
        table.add(*(number(e) if isinstance(e, int | float) else e or "" for e in cells))
        if name in streams.CLASSES:
            costs.append(own["cpu"] / cpu)
    means = (
        f"{way}, {geometric_mean(map(found.get, streams.CLASSES)):.3f} of the best peer's mistakes "
        f"and {geometric_mean(map(found.get, streams.NUMBERS)):.3f} of its absolute error"
        for way, found in ratios.items()
    )
    return (
        f"{table}\n\nGeometric means: {'; '.join(means)}; "
        f"and {geometric_mean(costs):.2f} of AMFClassifier's CPU."
    )


def error(stream, predictions):
    if stream.classifies:
        return sum(guess != y for guess, y in zip(predictions, stream.y, strict=True))
    return float(np.abs(np.subtract(predictions, stream.y)).mean())


def score_peers(stream):
    errors = {}
    for name, play in peers_for(stream).items():
        began = time.process_time()
        errors[name] = error(stream, play(stream))
        if name == _TIMED:
            cpu = 1e6 * (time.process_time() - began) / len(stream.y)
    return errors, cpu


def score_ours(server, stream):
    """ "Linear" is `logistic`, or `ridge`."""
    features = {"text": list(stream.text)} if stream.text else {}
    auto = {"algorithm": "auto_classifier" if stream.classifies else "auto_regressor", "seed": 0}
    linear = {"algorithm": "logistic" if stream.classifies else "ridge"}
    auto["features"] = linear["features"] = features
    with Session(server, **auto) as session:
        began = machine.cpu_seconds(server)
        scores = {"whole rounds": error(stream, at_once(session, stream))}
        scores["cpu"] = 1e6 * (machine.cpu_seconds(server) - began) / len(stream.y)
        scores["coverage"] = session.call("GET", "/report").json()["lifetime"].get("coverage")
        scores["size"] = 0.75 * len(session.call("GET", "/export").content) / MIB  # base64
    plays = [("with ids", auto, with_ids), ("linear", linear, at_once)]
    if stream.name in streams.CLASSES:
        plays += [("late", auto, late), ("linear late", linear, late)]
    for key, fields, play in plays:
        with Session(server, **fields) as session:
            scores[key] = error(stream, play(session, stream))
    return scores


def at_once(session, stream):
    predictions = []
    for start in range(0, len(stream.y), _BATCH):
        body = {"x": stream.x[start : start + _BATCH], "y": stream.y[start : start + _BATCH]}
        predictions += session.call("POST", "/update/batch", json=body).json()["prediction"]
    return predictions


def with_ids(session, stream):
    predictions, rounds = [], list(enumerate(zip(stream.x, stream.y, strict=True)))
    for start in range(0, len(rounds), _BATCH):
        calls = (
            call
            for n, (x, y) in rounds[start : start + _BATCH]
            for call in ({"verb": "predict", "id": n, "x": x}, {"verb": "update", "id": n, "y": y})
        )
        log = {"content": b"\n".join(map(orjson.dumps, calls)), "headers": _NDJSON}
        predictions += session.call("POST", "/events", **log).json()["prediction"][::2]
    return predictions


def late(session, stream):
    predictions, ids = [], list(range(len(stream.y)))
    for start in ids[::_STEP]:
        now, due = slice(start, start + _STEP), slice(start - _DELAY, start - _DELAY + _STEP)
        body = {"id": ids[now], "x": stream.x[now]}
        predictions += session.call("POST", "/predict/batch", json=body).json()["prediction"]
        if start >= _DELAY:
            session.call("POST", "/update/batch", json={"id": ids[due], "y": stream.y[due]})
    return predictions
