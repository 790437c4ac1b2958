"""What each release stored opens whole, and goes on as it would have gone on in that release."""

import gzip
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from regretless.session import snapshot
from tests.support.inprocess import App, Clock, Handle

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
each_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def read(folder, name):
    return gzip.decompress((folder / name).read_bytes())


def corrected(folder, name):
    """The keys whose values format 1's release got wrong for this session."""
    claims = {"regret", "regret_interval", "regret_kind", "regret_against", "delay_penalty"}
    claims |= {"bound", "bound_on", "bound_status"}
    if name.startswith("auto-ranker"):  # it goes on under other rules; see the test of its scores
        return {"ranking", "regret", "regret_interval", "weights_held", "most_weights"}
    if name == "auto-bandit" and folder.name == "format-2":  # it trusted pulls made elsewhere
        return {"regret_interval"}
    if folder.name != "format-1":
        return set()
    if name == "svm-average":  # it gave the loss of the last weights, which it does not serve
        return claims | {"loss"}
    bandits = ("epsilon-greedy", "ucb1", "thompson", "exp3", "linucb", "square-cb", "held")
    return claims if name.startswith(("ridge", *bandits)) else set()


def assert_includes(found, stored, corrected=()):
    """Replies may gain keys, and another CPU may round differently."""
    if isinstance(stored, dict):
        for key in stored.keys() - corrected:
            assert_includes(found[key], stored[key], corrected)
    elif isinstance(stored, list):
        for member, value in zip(found, stored, strict=True):
            assert_includes(member, value, corrected)
    else:
        assert found == (pytest.approx(stored, 1e-7) if isinstance(stored, float) else stored)


def draw_unsalted(session):
    """Up to format 2 the classic bandits drew from this stream, so the recorded pulls need it."""
    if session.kind == "bandit" and session.config.algorithm != "auto_bandit":
        stream = np.random.PCG64(session.config.seed)
        session.sampler._stream = stream.advance(session.sampler.draws)


def assert_goes_on_under_new_rules(session, calls):
    """Format 3 changed these learners' rules. Tests of their own check what they keep."""
    for (verb, fields), reply in calls:
        counter = session.post(verb, **fields)["counter"]
        for key in ("rounds", "opened", "pending"):
            assert counter[key] == reply["counter"][key]
        if reply["counter"]["bound"] is not None:
            assert counter["regret"] <= counter["bound"]


def assert_continues(app, folder, sessions):
    app.clock.now += 60
    for name, stored in sessions.items():
        session = Handle(app, name)
        if folder.name in ("format-1", "format-2"):
            app.portal.call(app.service.view, name, draw_unsalted)
            if name in ("auto-classifier", "auto-regressor", "auto-bandit"):
                assert_goes_on_under_new_rules(session, stored["calls"])
                continue
        for (verb, fields), reply in stored["calls"]:
            assert_includes(session.post(verb, **fields), reply, corrected(folder, name))
        if "model" in stored:
            assert_includes(session.get("model"), stored["model"], corrected(folder, name))


def test_the_present_format_is_recorded():
    assert f"format-{snapshot.FORMAT}" in [folder.name for folder in FORMATS]


@each_format
def test_a_database(folder, tmp_path):
    (tmp_path / "regretless.db").write_bytes(read(folder, "regretless.db.gz"))
    sessions = json.loads(read(folder, "sessions.json.gz"))
    with App(tmp_path) as app:
        for name, stored in sessions.items():
            assert_includes(Handle(app, name).get("rounds")["rounds"], stored["rounds"])
        assert_continues(app, folder, sessions)


@each_format
@pytest.mark.slow
def test_exports(folder, app):
    sessions = json.loads(read(folder, "sessions.json.gz"))
    for name, stored in sessions.items():
        app.ok("POST", "/v1/sessions/import", params={"name": name}, json=stored["export"])
    assert_continues(app, folder, sessions)


def test_a_ranker_keeps_what_it_knew(app):
    stored = json.loads(read(FORMATS[1], "sessions.json.gz"))["auto-ranker"]
    app.ok("POST", "/v1/sessions/import", params={"name": "s"}, json=stored["export"])
    items = [{"id": f"item-{i}", "x": {"price": 2.0**i}} for i in range(9)]
    scores = Handle(app, "s").post("predict", x={"colour": "red"}, candidates=items)["scores"]
    released = [0.582, 0.558, 0.565, 0.554, 0.531, 0.513, 0.494, 0.479, 0.448]
    assert scores == pytest.approx(released, abs=0.025)  # its priors have changed a little
    assert np.argsort(scores).tolist() == np.argsort(released).tolist()


def test_a_bandit_keeps_what_it_knew(app):
    stored = json.loads(read(FORMATS[1], "sessions.json.gz"))["auto-bandit"]
    app.ok("POST", "/v1/sessions/import", params={"name": "s"}, json=stored["export"])
    session = Handle(app, "s")
    for arm in session.get("model")["arms"]:  # no arm had changed
        assert arm["recent_mean"] == pytest.approx(arm["mean"])
    (verb, fields), reply = stored["calls"][0]
    assert_includes(session.post(verb, **fields), reply)


@pytest.fixture
def crashed(folder, tmp_path):
    with tarfile.open(folder / "crashed.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    clock = Clock()
    clock.now, sessions = json.loads((tmp_path / "sessions.json").read_bytes())
    with App(tmp_path, clock=clock) as app:
        yield app, sessions


@each_format
@pytest.mark.slow
def test_long_sessions_left_by_a_crash(folder, crashed, caplog):
    app, sessions = crashed
    for name, stored in sessions.items():
        session = Handle(app, name)
        assert_includes(session.counter, stored["counter"], corrected(folder, name))
        assert session.get("rounds", limit=1)["oldest_round"] == stored["oldest_round"] > 1
    assert_continues(app, folder, sessions)
    assert not caplog.records  # a replay that disagreed would be logged


@each_format
@pytest.mark.slow
def test_long_sessions_go_on_as_exports_and_forks(folder, crashed):
    app, sessions = crashed
    for name in ("logistic", "ridge", "exp3", "logistic-wide"):
        stored, original = sessions[name], Handle(app, name)
        export = stored.get("export") or original.get("export")
        original.post("fork", name=f"{name}-fork")
        app.ok("POST", "/v1/sessions/import", params={"name": f"{name}-import"}, json=export)
        assert_continues(app, folder, {f"{name}-fork": stored, f"{name}-import": stored})
