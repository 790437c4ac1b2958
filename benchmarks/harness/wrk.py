"""Load from wrk, for as long as something else takes."""

import re
import signal
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.bench import Failure

_SCRIPT = Path(__file__).with_name("load.lua")
# wrk ends by itself after this, should nobody stop it.
_LONGEST_SECONDS = 300
# It says that it is ready just before it starts to listen for the signal to stop.
_SHORTEST_SECONDS = 0.1


class Outcome(NamedTuple):
    """wrk's p99 also counts the calls that a stall kept it from sending."""

    calls: int
    rewards: int
    seconds: float
    p99_ms: float
    slowest_ms: float

    @property
    def rate(self):
        return self.calls / self.seconds


def lasting(seconds):
    return partial(time.sleep, seconds)


def load(url, bodies, during, connections, **options):
    """Post `bodies` in turn until `during()` returns. The options are those of load.lua."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\n".join(bodies))
        file.flush()
        command = [
            *("wrk", "--threads", "1", "--connections", str(connections), "--timeout", "30"),
            *("--duration", str(_LONGEST_SECONDS), "--script", _SCRIPT, url, "--"),
            *(f"{key}={value}" for key, value in {"bodies": file.name, **options}.items()),
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as wrk:
            try:
                if (output := wrk.stdout.readline()) == "ready\n":
                    time.sleep(_SHORTEST_SECONDS)
                    during()
            finally:
                wrk.send_signal(signal.SIGINT)
            return _read(output + wrk.stdout.read(), url)


def _read(output, url):
    found = re.search(r"^outcome ([\d ]+)\n(.*)", output, re.MULTILINE)
    if found is None:
        raise Failure(f"wrk gave no result for {url}: {output}")
    calls, rewards, refused, broken, duration, p99, slowest = map(int, found[1].split())
    if refused or broken or not calls:
        raise Failure(
            f"{url} gave {calls:,} replies, {refused:,} of them not 2xx, "
            f"and {broken:,} socket errors or timeouts. {found[2]}"
        )
    return Outcome(calls, rewards, duration / 1e6, p99 / 1000, slowest / 1000)
