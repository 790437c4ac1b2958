"""Stores a database and exports in the present format: `python -m tests.compatibility.record N`.

Run it once for each new format. What earlier formats left here is never rewritten.
"""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.cases import CASES, as_batches, play, script
from tests.support.files import npz
from tests.support.inprocess import App


def record(folder, app):
    sessions = {case.title: case.create(app, case.title) for case in CASES}
    calls = {case.title: script(case, 24) for case in CASES}
    sessions["held"] = held = app.create("held", "ucb1", arms=["a", "b"], seed=1)
    sessions["arrays"] = arrays = app.create("arrays", "perceptron", history={"max_mb": 0.01})
    calls["held"] = [("pull", {"id": f"p{n}"}) for n in range(20)]
    calls["arrays"] = [("update", {"id": n, "x": [n % 3, 1], "y": (-1) ** n}) for n in range(20)]
    for name, session in sessions.items():
        play(session, calls[name][:8])
    arrays.post("update/batch", x=[[1, 2], [2, 1]] * 1000, y=[1, -1] * 1000)  # trims it
    app.restart()  # what came before is in snapshots, and what follows only in the log
    for name, session in sessions.items():
        play(session, as_batches(calls[name][8:14]))
    last = {name: play(session, calls[name][14:16]) for name, session in sessions.items()}
    held.patch(feedback={"wait_seconds": 60, "default_reward": 0})
    held.patch("arms", add=["c"], retire=["a"])
    held.post("reward", id=held.post("pull")["id"], reward=1)
    held.request("DELETE", "rounds/p0").raise_for_status()
    body = npz(data=[2.0], indices=[1], indptr=[0, 1], shape=[1, 2], y=[1])
    headers = {"content-type": "application/x-npz", "idempotency-key": "k"}
    arrays.request("POST", "update/batch", content=body, headers=headers).raise_for_status()

    with closing(sqlite3.connect(app.settings.database)) as database:
        database.execute("VACUUM INTO ?", (str(copy := folder / "regretless.db"),))
    write(folder / "regretless.db.gz", copy.read_bytes())
    copy.unlink()
    stored = {
        name: {"export": session.get("export"), "rounds": session.get("rounds")["rounds"]}
        for name, session in sessions.items()
    }
    app.clock.now += 60
    for name, session in sessions.items():
        pairs = zip(calls[name][14:16], last[name], strict=True)
        repeats = [(call, reply) for call, reply in pairs if "id" in call[1]]
        later = zip(calls[name][16:], play(session, calls[name][16:]), strict=True)
        stored[name] |= {"calls": [*repeats, *later], "model": session.get("model")}
    write(folder / "sessions.json.gz", json.dumps(stored).encode())


def write(path, data):
    path.write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    destination = Path(__file__).with_name(f"format-{int(sys.argv[1])}")
    destination.mkdir()
    with tempfile.TemporaryDirectory() as scratch, App(Path(scratch)) as running:
        record(destination, running)
