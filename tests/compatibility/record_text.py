"""Stores what `kill -9` leaves of sessions that read text, as the present format writes it.

    python -m tests.compatibility.record_text N [COMMAND...]

COMMAND runs another release's `regretless`. Each session has a snapshot and a log after it, with
late feedback and open rounds in both. What is recorded is never rewritten.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.compatibility.record_crash import rounded, write
from tests.support.cases import Case, as_batches, script
from tests.support.server import Server

# What the versions of the features read differently: scripts without spaces, emoji, ligatures,
# wide letters, soft hyphens and accents that are characters of their own.
GOOD = ["Win", "FREE!", "無料です", "iPhone手机", "👍🏽", "ｆｒｅｅ", "Cafe\u0301", "ขอบคุณ"]  # noqa: RUF001
BAD = ["minutes", "o\ufb03ce", "会議の記録", "नमस्ते", "🇩🇪", "mee\u00adting", "ΟΔΟΣ", "don't"]
TEXT = {"features": {"text": ["note"]}}


def _example(told):
    def example(rng):
        good = rng.random() < 0.5
        note = " ".join([*rng.sample(GOOD if good else BAD, 2), rng.choice(GOOD + BAD)])
        x = {"note": note, "city": rng.choice(["Zu\u0308rich", "Zürich", None]), "n": rng.random()}
        return {"x": x}, told(good)

    return example


_LABELLED = _example(lambda good: {"y": "spam" if good else "ham"})
_MEASURED = _example(lambda good: {"y": 7.5 * good})
_REWARDED = _example(lambda good: {"reward": int(good)})


def _ranking(rng):
    asked, told = _REWARDED(rng)
    items = [{"id": f"item-{i}", "x": {"note": GOOD[i]}} for i in rng.sample(range(8), 3)]
    return asked | {"candidates": items}, told


CASES = [
    Case("logistic", "logistic", TEXT, _LABELLED),
    Case("perceptron", "perceptron", TEXT | {"labels": ["ham", "spam"]}, _LABELLED),
    Case("ridge", "ridge", TEXT, _MEASURED),
    Case("linucb", "linucb", TEXT | {"arms": 2}, _REWARDED),
    Case("auto-classifier", "auto_classifier", TEXT, _LABELLED),
    Case("auto-regressor", "auto_regressor", TEXT, _MEASURED),
    Case("auto-bandit", "auto_bandit", {"arms": ["無料", "Cafe\u0301"]}, _REWARDED),
    Case("auto-ranker", "auto_ranker", TEXT, _ranking),
]


def record(destination, server):
    def call(method, case, route="", **fields):
        with server.http() as http:
            reply = http.request(method, f"/v1/sessions/{case.title}{route}", json=fields or None)
        assert reply.is_success, reply.text
        return reply.json()

    def play(case, calls):
        return [(each, call("POST", case, f"/{each[0]}", **each[1])) for each in rounded(calls)]

    with server.http() as http:
        offered = {each["name"] for each in http.get("/v1/algorithms").json()["algorithms"]}
    cases = [case for case in CASES if case.algorithm in offered]
    for case in cases:
        call("PUT", case, algorithm=case.algorithm, seed=7, **case.fields)
        play(case, list(as_batches(script(case, 30, seed=0))))
    server.restart()
    stored = {}
    for case in cases:
        play(case, list(as_batches(script(case, 12, seed=1))))
        stored[case.title] = {
            "counter": call("GET", case)["counter"],
            "rounds": call("GET", case, "/rounds")["rounds"],
        }
    server.kill()
    files = {path.name: path.read_bytes() for path in server.folder.glob("regretless.db*")}
    server.start()
    for case in cases:
        export = call("GET", case, "/export")
        told = case.example(random.Random(0))[1]
        owed = [(case.verbs[1], told | {"id": name}) for name in ("round-0-29", "round-1-11")]
        calls = play(case, [*owed, *as_batches(script(case, 8, seed=2))])
        stored[case.title] |= {
            "export": export,
            "calls": calls,
            "model": call("GET", case, "/model"),
        }
    kept = {name: files[name] for name in ("regretless.db", "regretless.db-wal")}
    write(destination, kept | {"sessions.json": json.dumps([time.time(), stored]).encode()})


if __name__ == "__main__":
    target = Path(__file__).with_name(f"format-{int(sys.argv[1])}") / "text.tar.xz"
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(scratch, command=sys.argv[2:] or None) as running,
    ):
        record(target, running)
