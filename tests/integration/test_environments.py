"""What `pyproject.toml` claims is true: its Pythons and its lowest versions work.

Each test installs from the package index, into an environment of its own.
"""

import os
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from regretless.numerics.cache import folder
from tests.support.needs import ROOT, missing
from tests.support.server import Server

pytestmark = pytest.mark.slow

PYPROJECT, CONSTRAINTS = ROOT / "pyproject.toml", ROOT / "constraints.txt"
QUICK = "-m", "not slow"
TESTS_OF_EXTRAS = ["tests/experiments/test_digits.py", "tests/server/store/test_database.py"]
TESTS_OF_DEPENDENCIES = [
    "tests/server/api/test_errors.py",
    "tests/server/api/test_sessions.py",
    "tests/cli/test_main.py",
    "tests/cli/test_stream.py",
    "tests/compatibility/test_stored_text.py",
    "tests/features",
    "tests/formats",
    "tests/operations/test_http.py",
]


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    """Its cache is shared, so that only the first run compiles."""
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/service{os.pathsep}{ROOT}/clients/python")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder()))


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-10_000:] + done.stderr
    return done.stdout


def find(version):
    of_pyenv = map(str, Path.home().glob(".pyenv/versions/*/bin"))
    path = os.pathsep.join([os.environ["PATH"], *of_pyenv])
    try:
        return run(find_uv_bin(), "python", "find", "--system", version, PATH=path).strip()
    except AssertionError:
        missing(f"Python {version} is not installed")


def install(venv, python, *options):
    run(find_uv_bin(), "venv", "--python", python, venv)
    into = find_uv_bin(), "pip", "install", "--python", venv, "--only-binary", ":all:"
    run(*into, "--requirements", PYPROJECT, *options)
    run(*into, "pytest", "hypothesis", "onnx", "pandas", "polars")  # keeps what is installed


def run_in(venv, module, *arguments):
    run(venv / "bin" / "python", "-m", module, *arguments)


def assert_tests_pass(venv, *tests):
    """Old libraries may use what newer ones deprecate, and anyio's plugin does."""
    options = "-qx", "-p", "no:cacheprovider", "-p", "no:anyio", "-W", "ignore::DeprecationWarning"
    run_in(venv, "pytest", *options, *tests)


@pytest.mark.parametrize("version", ["3.11.0", "3.12.0", "3.13.0", "3.14.0"])
def test_every_pin_has_a_wheel_for(version):
    for_version = "--python-version", version, "--only-binary", ":all:"
    run(find_uv_bin(), "pip", "compile", CONSTRAINTS, *for_version)


@pytest.mark.parametrize("version", ["/usr/bin/python3", "3.12", "3.13"])
def test_it_serves_and_reads_the_same_features_on(version, tmp_path):
    """Debian 12's own Python is 3.11.2, whose regular expressions differ from later ones."""
    install(tmp_path, find(version), "--constraints", CONSTRAINTS)
    run_in(tmp_path, "regretless", "compile", "perceptron")
    assert_tests_pass(tmp_path, "tests/features/test_every_python.py")
    command = [tmp_path / "bin" / "python", "-m", "regretless"]
    with Server(tmp_path, command=command) as server, server.http() as http:
        http.put("/v1/sessions/s", json={"algorithm": "perceptron", "features": {"text": ["t"]}})
        http.post("/v1/sessions/s/update", json={"x": {"t": "iPhone手机"}, "y": 1})
        weights = http.get("/v1/sessions/s/model").json()["weights"]
    assert weights == {"t:iphone": 1, "t:手机": 1, "t:手": 1, "t:机": 1}


def test_the_lowest_versions_work(tmp_path):
    extras = "--extra", "postgres", "--extra", "experiments", "--extra", "embeddings"
    install(tmp_path, find("3.11"), "--resolution", "lowest-direct", *extras)
    run_in(tmp_path, "regretless", "compile", "--all")
    assert_tests_pass(tmp_path, *TESTS_OF_DEPENDENCIES, *QUICK)
    assert_tests_pass(tmp_path, *TESTS_OF_EXTRAS)
