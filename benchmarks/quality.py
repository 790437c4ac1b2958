"""Each learner predicts a row and then learns it, in file order, at its defaults. Errors are
mistakes, or mean absolute error for the last four sets. "Best peer" is chosen for each set in
hindsight, from seven River set-ups (with one-hot categories, and scaling where it is not said
otherwise), two of Vowpal Wabbit and repeating the last label, all run here, and from the
results recorded with the data, which add MOA's ensembles. Late labels come 200 to 210 rounds after
their predictions. CPU is the whole server's, with HTTP and the log, for batches.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import machine, streams
from benchmarks.harness.peers import peers_for
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import MIB, Table, number

TITLE = "The default learners against River, Vowpal Wabbit and MOA"
_BATCH, _DELAY, _STEP = 5000, 200, 10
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
        *("Set", "`auto_`", "Best peer", "Ratio", "Linear", "`auto_`, late", "Linear, late"),
        *("CPU, µs a row", "River AMF", "MiB", "Coverage"),
    )
    ratios, costs = {}, []
    for name, own in ours.items():
        against = "", ""
        if name in peers:
            errors, cpu = peers[name]
            if not bench.quick:
                errors |= streams.recorded_errors(name)
            best = min(errors, key=errors.get)
            ratios[name] = own["auto"] / errors[best]
            against = f"{number(errors[best])} ({best})", f"{ratios[name]:.2f}"
            costs += [own["cpu"] / cpu] * (name in streams.CLASSES)
        rest = (own.get(key) for key in ("linear", "auto late", "linear late", "cpu"))
        table.add(
            *(name, number(own["auto"]), *against, *(number(e) if e else "" for e in rest)),
            number(cpu) if name in peers else "",
            number(own["size"]),
            f"{own['coverage']:.1%}" if own["coverage"] else "",
        )
    classes, numbers = (
        geometric_mean(ratios[name] for name in names)
        for names in (streams.CLASSES, streams.NUMBERS)
    )
    return (
        f"{table}\n\nGeometric means: {classes:.3f} of the best peer's mistakes, {numbers:.3f} of "
        f"its absolute error, and {geometric_mean(costs):.2f} of AMFClassifier's CPU."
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
        scores = {"auto": error(stream, at_once(session, stream))}
        scores["cpu"] = 1e6 * (machine.cpu_seconds(server) - began) / len(stream.y)
        scores["coverage"] = session.call("GET", "/report").json()["lifetime"].get("coverage")
        scores["size"] = 0.75 * len(session.call("GET", "/export").content) / MIB  # base64
    plays = [("linear", linear, at_once)]
    if stream.name in streams.CLASSES:
        plays += [("auto late", auto, late), ("linear late", linear, late)]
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


def late(session, stream):
    predictions, ids = [], list(range(len(stream.y)))
    for start in ids[::_STEP]:
        now, due = slice(start, start + _STEP), slice(start - _DELAY, start - _DELAY + _STEP)
        body = {"id": ids[now], "x": stream.x[now]}
        predictions += session.call("POST", "/predict/batch", json=body).json()["prediction"]
        if start >= _DELAY:
            session.call("POST", "/update/batch", json={"id": ids[due], "y": stream.y[due]})
    return predictions
