"""Kernels are found with no list, and compiled by a process that never outlives its parent."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from regretless import formats
from regretless.learners.registry import ALGORITHMS, DEFAULTS
from regretless.numerics.cache import folder
from regretless.numerics.compiling import kernels_behind
from regretless.numerics.kernels import KERNELS
from regretless.session.kinds import kernels_of
from tests.support.server import Server
from tests.support.traffic import wait_until

COMMAND = [sys.executable, "-m", "regretless"]
PREPARE = """
from regretless.numerics.kernels import KERNELS
from regretless.server.runtime.compiling import prepare

prepare("perceptron")
ready = [kernel for kernel in KERNELS if kernel.signatures]
print(len(ready), sum(len(kernel.stats.cache_hits) for kernel in ready))
"""
# A compilation that never ends, and holds a lock for as long as its process lives.
ENDLESS = """
import fcntl, pathlib, time
lock = open(pathlib.Path(__file__).with_name("lock"), "w")
fcntl.flock(lock, fcntl.LOCK_EX)
pathlib.Path(__file__).with_name("begun").touch()
time.sleep(120)
"""
FILL = """
from types import SimpleNamespace
from regretless.numerics.compiling import fill_cache

fill_cache([SimpleNamespace(__module__="endless", __name__="run")])
"""


def names(kernels):
    return {kernel.__module__.rpartition(".")[2] for kernel in kernels}


def test_an_algorithm_has_the_kernels_of_its_members_and_report_and_no_others():
    assert names(kernels_of("auto_classifier")) >= {"forest", "logistic", "classifier"}
    assert not names(kernels_of("auto_classifier")) & {"value_stack", "perceptron", "winner"}
    assert not names(kernels_of("perceptron")) & {"forest", "logistic", "winnow"}
    assert "forest" not in names(kernels_behind(formats))  # which a server loads before it answers


def test_only_the_audits_kernels_wait_for_their_first_call():
    found = set(kernels_behind(formats)).union(*map(kernels_of, ALGORITHMS))
    left = {kernel.__module__ for kernel in KERNELS if kernel not in found}
    assert {module for module in left if ".audit." not in module} == set()


@pytest.mark.slow
def test_with_an_empty_cache_every_kernel_is_compiled_by_another_process(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", PREPARE], env=environment)
    ready, read_from_cache = map(int, printed.split())
    assert ready == read_from_cache > 0


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_compiler_ends_with_its_parent(tmp_path, stop):
    def is_free(lock):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    (tmp_path / "endless.py").write_text(ENDLESS)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with subprocess.Popen([sys.executable, "-c", FILL], env=environment) as parent:
        wait_until((tmp_path / "begun").exists, "the compiler's start", seconds=60)
        with (tmp_path / "lock").open() as lock:
            assert not is_free(lock)
            parent.send_signal(stop)
            wait_until(lambda: is_free(lock), "the compiler's end", seconds=30)


@pytest.fixture
def lost(tmp_path, monkeypatch):
    """The file that a copy of the cache lacks: one kernel of the last default algorithm."""
    subprocess.run([*COMMAND, "compile"], check=True)
    cache = Path(shutil.copytree(folder(), tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    kernel = kernels_behind(ALGORITHMS[DEFAULTS[-1]])[0]
    file = cache / kernel._cache._files._cache_file._data_name(1)
    file.unlink()
    return file


@pytest.mark.slow
def test_the_command_compiles_what_the_defaults_lack_with_progress(lost):
    first, second = (
        subprocess.run([*COMMAND, "compile"], check=True, capture_output=True, text=True)
        for _ in range(2)
    )
    assert lost.exists()
    assert "1/1" in first.stderr
    assert second.stderr == ""


@pytest.mark.slow
def test_a_server_compiles_the_defaults_before_it_is_asked(lost, tmp_path):
    with Server(tmp_path, command=COMMAND):
        wait_until(lost.exists, "the compilation", seconds=300)
