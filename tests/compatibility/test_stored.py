"""What each release stored opens whole, and goes on as it would have gone on in that release."""

import gzip
import json
from pathlib import Path

import pytest

from regretless.sessions.persistence import snapshot
from tests.support.inprocess import App, Handle

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
each_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def read(folder, name):
    return gzip.decompress((folder / name).read_bytes())


def assert_includes(found, stored):
    """Replies may gain keys, and another CPU may round differently."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_includes(found[key], value)
    elif isinstance(stored, list):
        for member, value in zip(found, stored, strict=True):
            assert_includes(member, value)
    else:
        assert found == (pytest.approx(stored, 1e-7) if isinstance(stored, float) else stored)


def assert_continues(app, sessions):
    app.clock.now += 60
    for name, stored in sessions.items():
        session = Handle(app, name)
        for (verb, fields), reply in stored["calls"]:
            assert_includes(session.post(verb, **fields), reply)
        assert_includes(session.get("model"), stored["model"])


def test_the_present_format_is_recorded():
    assert f"format-{snapshot.FORMAT}" in [folder.name for folder in FORMATS]


@each_format
def test_a_database(folder, tmp_path):
    (tmp_path / "regretless.db").write_bytes(read(folder, "regretless.db.gz"))
    sessions = json.loads(read(folder, "sessions.json.gz"))
    with App(tmp_path) as app:
        for name, stored in sessions.items():
            assert_includes(Handle(app, name).get("rounds")["rounds"], stored["rounds"])
        assert_continues(app, sessions)


@each_format
def test_exports(folder, app):
    sessions = json.loads(read(folder, "sessions.json.gz"))
    for name, stored in sessions.items():
        app.ok("POST", "/v1/sessions/import", params={"name": name}, json=stored["export"])
    assert_continues(app, sessions)
