import csv
import os
import signal
import subprocess
import sys
import tempfile

import pytest
from click.testing import CliRunner

from regretless.cli.experiment import experiment
from regretless.experiments import SUMMARIES, hard_perceptron, runner
from regretless_client import InvalidInput
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow


def invoke(*arguments):
    return CliRunner().invoke(experiment, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def servers(monkeypatch, tmp_path):
    """The processes that the command starts. Their files go to `tmp_path / "scratch"`."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if "serve" in command:
                started.append(self)

    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def test_it_runs_on_its_own_server_whatever_the_settings(tmp_path, monkeypatch, servers):
    monkeypatch.setenv("REGRETLESS_DATABASE", str(tmp_path / "mine.db"))
    monkeypatch.setenv("REGRETLESS_MAX_BATCH_ROWS", "1")
    monkeypatch.setenv("REGRETLESS_URL", "not a URL")
    monkeypatch.setenv("REGRETLESS_API_KEY", "clé")
    out = tmp_path / "new" / "folder"
    result = invoke("hard-perceptron", "--out", out)
    picture, table = out / "hard-perceptron.png", out / "hard-perceptron.csv"
    assert result.stdout.splitlines() == [str(picture), str(table)]
    assert "8/8" in result.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")
    *_, last = csv.DictReader(table.read_text().splitlines())
    assert (last["d"], last["model_errors"]) == ("8", "21845")
    assert [server.poll() is not None for server in servers] == [True]
    assert not [*(tmp_path / "scratch").iterdir(), *tmp_path.glob("mine*")]


def test_being_terminated_stops_the_server(tmp_path, monkeypatch, servers):
    def terminated(_lab):
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(hard_perceptron, "measure", terminated)
    assert invoke("hard-perceptron", "--out", tmp_path).exit_code == 128 + signal.SIGTERM
    assert [server.poll() is not None for server in servers] == [True]
    assert not list((tmp_path / "scratch").iterdir())


def test_with_url_it_leaves_that_server_as_it_was(tmp_path, lab, servers):
    before = [session.name for session in lab.client.sessions()]
    assert invoke("svm", "--out", tmp_path, "--url", lab.client.url).exit_code == 0
    assert {path.name for path in tmp_path.glob("svm*")} == {
        "svm.png",
        "svm.csv",
        "svm-weights.csv",
    }
    assert [session.name for session in lab.client.sessions()] == before
    assert not servers


def test_a_session_is_deleted_after_a_failure_too(lab):
    with pytest.raises(InvalidInput), lab.session(algorithm="perceptron") as session:
        session.update([1], "no such label")
    assert session.name not in [other.name for other in lab.client.sessions()]


def test_all_runs_each_in_turn(tmp_path, lab, monkeypatch):
    monkeypatch.setattr(runner, "run", lambda name, lab, *_: [f"{name}:{lab.seed}"])
    result = invoke("all", "--out", tmp_path, "--url", lab.client.url, "--seed", 7)
    assert result.stdout.split() == [f"{name}:7" for name in SUMMARIES]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["winnow"], "'hard-perceptron'"),
        (["halving", "--data", "notes.txt"], "Only svm reads --data"),
        (["svm", "--data", "absent.npz"], "does not exist"),
        (["all", "--data", "notes.txt"], "not a complete .npz"),
        (["svm", "--out", "notes.txt/below"], "Cannot write in notes.txt/below"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(
    tmp_path, monkeypatch, servers, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("not digits")
    result = invoke("--out", "out", *arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not servers
    assert not (tmp_path / "out").exists()


def test_without_the_extra_it_still_loads_and_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules.update(matplotlib=None, sklearn=None, scipy=None, numpy=None);"
        "from regretless.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "experiment", "halving", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install ".[experiments]"' in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_manual_shows_each_command_and_picture(name):
    manual = (ROOT / "docs" / "experiments.md").read_text()
    assert f"regretless experiment {name} " in manual
    assert f"(images/{name}.png)" in manual
    assert (ROOT / "docs" / "images" / f"{name}.png").exists()
