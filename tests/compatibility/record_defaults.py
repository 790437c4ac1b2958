"""Stores what `kill -9` leaves of default learners, with their reports and what they forecast.

    python -m tests.compatibility.record_defaults N [COMMAND...]

COMMAND runs another release's `regretless`. All sessions but one have a snapshot and a log after
it, with late feedback, weights and open rounds in both. What is recorded is never rewritten.
"""

import json
import math
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.compatibility.record_crash import write
from tests.support.server import Server

SESSIONS = {
    "two-classes": {"algorithm": "auto_classifier", "labels": [0, 1], "threshold": 0.3},
    "three-classes": {"algorithm": "auto_classifier"},
    "numbers": {"algorithm": "auto_regressor"},
    "numbers-unsaved": {"algorithm": "auto_regressor"},
}


def examples(name, seed, count):
    rng, xs, ys = random.Random(seed), [], []
    for _ in range(count):
        a, b, shop = round(rng.gauss(0, 1), 1), round(rng.gauss(0, 1), 1), rng.choice("pqr")
        y = 2 * math.sin(2 * a) + a * b + (shop == "p") + rng.gauss(0, 0.2)
        xs.append({"a": a, "b": b, "shop": shop})
        classes = {"two-classes": int(y > 0), "three-classes": "abc"[(y > -1) + (y > 1)]}
        ys.append(classes.get(name, round(y, 1)))
    return xs, ys


def record(destination, server):
    def call(method, name, route="", **fields):
        with server.http() as http:
            reply = http.request(method, f"/v1/sessions/{name}{route}", json=fields or None)
        assert reply.is_success, reply.text
        return reply.json()

    def play(name, seed, count):
        """Opens ten rounds, and settles six of them and some from the last time."""
        xs, ys = examples(name, seed, count)
        call("POST", name, "/update/batch", x=xs[10:-30], y=ys[10:-30])
        ids = [f"{seed}-{i}" for i in range(10)]
        opened = call("POST", name, "/predict/batch", id=ids, x=xs[:10])
        call("POST", name, "/update/batch", x=xs[-30:], y=ys[-30:], weight=[1, 2, 0.5] * 10)
        waiting = owed.setdefault(name, {})
        waiting |= dict(zip(ids, zip(ys[:10], opened["prediction"], strict=True), strict=True))
        due = [*list(waiting)[: 2 * seed], *ids[:6]] if len(waiting) > 10 else ids[:6]
        call("POST", name, "/update/batch", id=due, y=[waiting.pop(each)[0] for each in due])

    owed, stored = {}, {}
    for name, fields in list(SESSIONS.items())[:-1]:
        call("PUT", name, seed=7, **fields)
        play(name, 0, 900)
    server.restart()
    for name, fields in SESSIONS.items():
        if name not in owed:
            call("PUT", name, seed=7, **fields)
        play(name, 1, 300)
        stored[name] = {
            "report": call("GET", name, "/report"),
            "forecasts": call("POST", name, "/predict/batch", x=examples(name, 2, 400)[0])[
                "prediction"
            ],
            "owed": owed[name],
        }
    server.kill()
    files = {path.name: path.read_bytes() for path in server.folder.glob("regretless.db*")}
    server.start()
    for name in SESSIONS:
        truths = [y for y, _ in owed[name].values()]
        stored[name]["settled"] = call("POST", name, "/update/batch", id=list(owed[name]), y=truths)
    kept = {name: files[name] for name in ("regretless.db", "regretless.db-wal")}
    write(destination, kept | {"sessions.json": json.dumps([time.time(), stored]).encode()})


if __name__ == "__main__":
    target = Path(__file__).with_name(f"format-{int(sys.argv[1])}") / "defaults.tar.xz"
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(scratch, command=sys.argv[2:] or None) as running,
    ):
        record(target, running)
