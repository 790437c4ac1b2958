"""The hardware, the versions, and a process's time and memory."""

import os
import platform
import re
import sqlite3
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.harness.bench import seconds_taken
from benchmarks.harness.tables import Table, number

_PACKAGES = ("regretless", "numpy", "numba", "fastapi", "uvicorn", "river", "vowpalwabbit")


def describe(scratch):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    # wrk prints its version above its usage, and exits with an error.
    wrk = subprocess.run(["wrk", "--version"], capture_output=True, text=True, check=False)
    versions = [
        f"Python {platform.python_version()}",
        f"SQLite {sqlite3.sqlite_version}",
        *(f"{package} {version(package)}" for package in _PACKAGES),
        " ".join(wrk.stdout.split()[:2]),
    ]
    table = Table("Machine", "")
    table.add("Processor", f"{cores} cores of {model[1] if model else platform.machine()}")
    table.add("Memory", f"{_mebibytes('/proc/meminfo', 'MemTotal') / 1024:.1f} GiB")
    table.add("Disk", f"{file_system(scratch)}, {number(_fsync_ms(scratch))} ms to sync 4 KiB")
    table.add("System", f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start")
    table.add("Versions", ", ".join(versions))
    return f"{table}\n"


def file_system(folder):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    kinds = {Path(place): kind for _, place, kind, *_ in mounts}
    folder = folder.resolve()
    return next(kinds[place] for place in (folder, *folder.parents) if place in kinds)


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(server, most_seconds=10):
    """A deleted session's rows go in the background, which would slow whoever is timed next."""
    give_up, used = time.monotonic() + most_seconds, None
    while used != (used := cpu_seconds(server)) and time.monotonic() < give_up:
        time.sleep(0.1)


def resident_mib(server):
    return _mebibytes(f"/proc/{server.process.pid}/status", "VmRSS")


def peak_resident_mib(server):
    return _mebibytes(f"/proc/{server.process.pid}/status", "VmHWM")


def reset_peak(server):
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")


def allocated_mib(server):
    """What `RLIMIT_DATA` counts."""
    return _mebibytes(f"/proc/{server.process.pid}/status", "VmData")


def _mebibytes(path, field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(path).read_text())[1]) / 1024


def _fsync_ms(folder):
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def append():
            file.write(bytes(4096))
            os.fsync(file.fileno())

        return 1000 * median(seconds_taken(append) for _ in range(50))
