"""Each way of installing gives a product that works away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.needs import ROOT, missing, program
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def away_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, lent):
    """A new environment that sees these installed packages, but not this checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "regretless" not in path.name and path.suffix != ".pth" and lent(path.name):
            (packages / path.name).symlink_to(path)
    return folder / "bin" / "python"


def install(python, requirement):
    pip = sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"
    run(*pip, "--wheel-dir", python.parent.parent / "wheels", requirement)
    (wheel,) = python.parent.parent.glob("wheels/*.whl")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    return wheel


def from_sdist(folder):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


def from_git(_):
    program("git")
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")
    return f"git+file://{ROOT}"


@pytest.mark.parametrize("source", [from_sdist, from_git])
def test_an_installed_package_serves_and_learns(tmp_path, source):
    python = environment(tmp_path / "venv", lambda _: True)
    wheel = install(python, source(tmp_path))
    with zipfile.ZipFile(wheel) as archive:
        assert {"regretless/py.typed", "regretless_client/py.typed"} <= set(archive.namelist())
    assert str(tmp_path) in run(
        python, "-c", "import regretless; print(regretless.__file__)", cwd=tmp_path
    )
    with (
        Server(tmp_path, command=[python.with_name("regretless")]) as server,
        server.http() as http,
    ):
        http.put("/v1/sessions/s", json={"algorithm": "perceptron"}).raise_for_status()
        http.post("/v1/sessions/s/update", json={"x": [1, 2], "y": 1}).raise_for_status()
        assert http.get("/v1/sessions/s/model").json()["weights"] == [1, 2]
        for path in "/", "/static/regretless.js", "/static/Chart.bundle.js", "/static/lib/api.js":
            assert http.get(path).status_code == 200


def test_the_client_installs_alone_with_only_httpx(tmp_path, shared_server):
    of_httpx = ("httpx", "httpcore", "h11", "anyio", "sniffio", "certifi", "idna", "typing_ext")
    python = environment(tmp_path / "venv", lambda name: name.startswith(of_httpx))
    install(python, shutil.copytree(ROOT / "clients" / "python", tmp_path / "client"))
    program_text = f"""
from regretless_client import Client
with Client({shared_server.url!r}) as client:
    print(client.session("alone", algorithm="perceptron").update([1], 1).counter.rounds)
"""
    assert run(python, "-c", program_text, cwd=tmp_path).strip() == "1"
