import importlib
import sys

import pytest

from regretless.numerics import cache, kernels

KERNEL = """
from regretless.numerics.kernels import kernel
from toy_subroutine import OFFSET, step

@kernel
def run(x: float) -> float:
    return step(x) + OFFSET
"""
SUBROUTINE = """
from regretless.numerics.kernels import subroutine
from toy_constant import OFFSET

@subroutine
def step(x):
    return x * {}
"""


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Writes the sources and runs the kernel as a new process would. Gives whether it compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(kernels, "KERNELS", [])
    monkeypatch.setattr(cache, "folder", lambda: tmp_path)

    def run(factor, offset):
        sources = {"kernel": KERNEL, "subroutine": SUBROUTINE.format(factor)}
        for name, source in (sources | {"constant": f"OFFSET = {offset}"}).items():
            (tmp_path / f"toy_{name}.py").write_text(source)
            sys.modules.pop(f"toy_{name}", None)
        importlib.invalidate_caches()
        cache._source_digest.cache_clear()
        compiled = importlib.import_module("toy_kernel").run
        return compiled(10.0), not compiled.stats.cache_hits

    return run


def test_an_edit_to_a_subroutine_or_constant_in_another_file_is_recompiled(run_anew):
    assert run_anew(2, 1) == (21, True)
    assert run_anew(2, 1) == (21, False)
    assert run_anew(3, 1) == (31, True)
    assert run_anew(3, 5) == (35, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damaged",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[: len(data) // 2] + b"\xff" * 8 + data[len(data) // 2 + 8 :],
    ],
    ids=["emptied", "cut", "garbled"],
)
def test_a_damaged_file_is_replaced(run_anew, tmp_path, suffix, damaged):
    run_anew(2, 1)
    (file,) = tmp_path.glob(f"*.{suffix}")
    file.write_bytes(damaged(file.read_bytes()))
    assert run_anew(2, 1) == (21, True)
    assert run_anew(2, 1) == (21, False)


def test_kernels_run_where_no_folder_is_writable(run_anew, monkeypatch):
    monkeypatch.setattr(cache, "folder", lambda: None)
    assert run_anew(2, 1) == run_anew(2, 1) == (21, True)
