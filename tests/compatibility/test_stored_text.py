"""A session that read text under an earlier release goes on reading the same words in it."""

import json
import tarfile

import pytest

from regretless.learners.registry import DEFAULTS
from tests.compatibility.test_stored import FORMATS, assert_continues, assert_includes, corrected
from tests.support.inprocess import App, Clock, Handle

WITH_TEXT = [folder for folder in FORMATS if (folder / "text.tar.xz").exists()]
each_format = pytest.mark.parametrize("folder", WITH_TEXT, ids=lambda folder: folder.name)


def test_every_earlier_format_is_recorded():
    assert set(FORMATS[:-1]) <= set(WITH_TEXT)


@pytest.fixture
def recorded(folder, tmp_path):
    """The clock and the sessions. Their database is in `tmp_path`."""
    with tarfile.open(folder / "text.tar.xz") as archive:
        for name in archive.getnames():
            (tmp_path / name).write_bytes(archive.extractfile(name).read())
    clock = Clock()
    clock.now, sessions = json.loads((tmp_path / "sessions.json").read_bytes())
    algorithms = {name.replace("-", "_") for name in sessions}
    assert algorithms >= {"logistic", *(() if folder.name == "format-1" else DEFAULTS)}
    return clock, sessions


@each_format
@pytest.mark.slow
def test_text_left_by_a_crash(folder, recorded, tmp_path, caplog):
    clock, sessions = recorded
    with App(tmp_path, clock=clock) as app:
        for name, stored in sessions.items():
            session = Handle(app, name)
            assert_includes(session.counter, stored["counter"], corrected(folder, name))
            assert_includes(session.get("rounds")["rounds"], stored["rounds"])
        assert_continues(app, folder, sessions)
    assert not caplog.records  # a replay that disagreed would be logged


@each_format
@pytest.mark.slow
def test_text_in_exports(folder, recorded, tmp_path):
    clock, sessions = recorded
    with App(tmp_path, clock=clock, database=str(tmp_path / "empty.db")) as app:
        for name, stored in sessions.items():
            app.ok("POST", "/v1/sessions/import", params={"name": name}, json=stored["export"])
        assert_continues(app, folder, sessions)
