"""The default learners of format 2 had other members. Their sessions open as they were served."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.compatibility.record_defaults import SESSIONS, examples
from tests.compatibility.test_stored import assert_includes
from tests.support.inprocess import App, Clock, Handle


@pytest.mark.parametrize("name", SESSIONS)
@pytest.mark.slow
def test_a_killed_session_keeps_its_report_its_open_rounds_and_what_it_learned(
    name, tmp_path, caplog
):
    with tarfile.open(Path(__file__).parent / "format-2" / "defaults.tar.xz") as archive:
        for member in archive.getnames():
            (tmp_path / member).write_bytes(archive.extractfile(member).read())
    clock = Clock()
    clock.now, sessions = json.loads((tmp_path / "sessions.json").read_bytes())
    stored, (xs, ys) = sessions[name], examples(name, 2, 400)

    def error(forecasts):
        numbers = name.startswith("numbers")
        return np.mean(
            np.abs(np.subtract(forecasts, ys)) if numbers else np.not_equal(forecasts, ys)
        )

    with App(tmp_path, clock=clock) as app:
        session = Handle(app, name)
        report = session.get("report")
        for part in ("counter", "lifetime", "recent"):
            assert_includes(report[part], stored["report"][part])
        assert error(session.post("predict/batch", x=xs)["prediction"]) < 1.2 * error(
            stored["forecasts"]
        )

        owed = stored["owed"]
        settled = session.post("update/batch", id=list(owed), y=[y for y, _ in owed.values()])
        assert settled["prediction"] == [served for _, served in owed.values()]
        assert_includes(settled["loss"], stored["settled"]["loss"])

        counter = session.post("update/batch", x=xs, y=ys)["counter"]
        assert counter["regret"] <= counter["bound"]
        app.forget_memory()  # the first write has left a snapshot in the present format
        assert session.counter == counter
    assert not caplog.records  # a replay that disagreed would be logged
