"""Things outside the repository: a test skips without them, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("REGRETLESS_TEST_ALL"):
        pytest.fail(f"{reason}, and REGRETLESS_TEST_ALL forbids skipping")
    pytest.skip(reason)


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        missing(f"../shared/data/{name} is not there")
    return path


def program(name, *more_folders):
    folders = os.pathsep.join([os.environ.get("PATH", ""), *map(str, more_folders)])
    return shutil.which(name, path=folders) or missing(f"{name} is not installed")
