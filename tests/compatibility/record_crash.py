"""Stores what `kill -9` leaves of long sessions: `python -m tests.compatibility.record_crash N`.

Each session has trimmed history, a snapshot, a long log after it, late feedback and open rounds.
Run it once for each new format. What earlier formats left here is never rewritten.
"""

import io
import json
import lzma
import random
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.support.cases import CASES, Case, as_batches, script
from tests.support.server import Server

ROUNDS_AT_ONCE = 100
BEFORE_THE_SNAPSHOT, AFTER_IT = range(8), range(8, 22)
EXPORTED = ("logistic", "ridge", "exp3")


def _wide(rng):
    """Thousands of words, raw scales, outliers and nulls."""
    size = rng.lognormvariate(7, 1) * rng.choices([1, 1e4], [200, 1])[0]
    words = " ".join(f"w{int(rng.paretovariate(0.12)) % 9000}" for _ in range(4))
    x = {"note": f"{words} 無料", "size": size, "year": rng.choice([2019, 2020, 2021, None])}
    return {"x": x}, {"y": (size > 1000) != (rng.random() < 0.1)}


def cases():
    first_of_each = {case.algorithm: case for case in reversed(CASES)}.values()
    forgetting = [case for case in CASES if case.title.endswith("forgetting")]
    wide = Case("logistic-wide", "logistic", {"features": {"text": ["note"]}}, _wide)
    return [*first_of_each, *forgetting, wide]


def rounded(value):
    """Short numbers compress."""
    if isinstance(value, dict):
        return {key: rounded(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(member) for member in value]
    return round(value, 1) if isinstance(value, float) else value


def stretch(case, seed):
    """Some rounds. Remembered ids take room, so only every seventh stretch has late feedback."""
    if seed % 7 == 0:
        return rounded(list(as_batches(script(case, ROUNDS_AT_ONCE // 2, seed))))
    if case.verbs[0] == "rank":
        return rounded(list(as_batches(script(case, ROUNDS_AT_ONCE // 10, seed, late=False))))
    rng, arms = random.Random(seed), case.fields.get("arms")
    examples = [case.example(rng) for _ in range(ROUNDS_AT_ONCE)]
    whole = [asked | told | ({"arm": rng.choice(arms)} if arms else {}) for asked, told in examples]
    return rounded(list(as_batches((case.verbs[1], fields) for fields in whole)))


def record(destination, server):
    def call(method, case, route="", **fields):
        response = http.request(method, f"/v1/sessions/{case.title}{route}", json=fields or None)
        assert response.is_success, response.text
        return response.json()

    def play(case, calls):
        return [call("POST", case, f"/{verb}", **fields) for verb, fields in calls]

    with server.http() as http:
        for case in cases():
            config = {"seed": 7, "history": {"max_mb": 0}, **case.fields}
            call("PUT", case, algorithm=case.algorithm, **config)
            for seed in BEFORE_THE_SNAPSHOT:
                play(case, stretch(case, seed))
    server.restart()
    stored = {case.title: {} for case in cases()}
    with server.http() as http:
        for case in cases():
            call("PATCH", case, history={"max_mb": 256})
            for seed in AFTER_IT:
                play(case, stretch(case, seed))
            stored[case.title]["counter"] = call("GET", case)["counter"]
            stored[case.title]["oldest_round"] = call("GET", case, "/rounds")["oldest_round"]
            if case.title in EXPORTED:
                stored[case.title]["export"] = call("GET", case, "/export")
    server.kill()
    files = {path.name: path.read_bytes() for path in server.folder.glob("regretless.db*")}
    server.start()
    with server.http() as http:
        for case in cases():
            owed = {"id": f"round-{AFTER_IT[-1]}-{ROUNDS_AT_ONCE // 2 - 1}"}
            told = {"reward": 1} if case.ranker else case.example(random.Random(0))[1]
            settling = case.verbs[1], owed | told
            calls = rounded([settling, *as_batches(script(case, 12, seed=99))])
            stored[case.title]["calls"] = list(zip(calls, play(case, calls), strict=True))
    kept = {name: files[name] for name in ("regretless.db", "regretless.db-wal")}
    write(destination, kept | {"sessions.json": json.dumps([time.time(), stored]).encode()})


def write(path, files):
    with tarfile.open(path, "x:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    target = Path(__file__).with_name(f"format-{int(sys.argv[1])}") / "crashed.tar.xz"
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as running:
        record(target, running)
