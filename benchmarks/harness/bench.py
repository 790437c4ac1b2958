"""How long and how often to measure, and where."""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.support.server import Server

PRODUCT = (sys.executable, "-m", "regretless")
_RIVER_SERVICE = (sys.executable, "-P", str(Path(__file__).with_name("river_service.py")))
# A keeps its models in memory, and B pickles them to SQLite.
BASELINES = {"A": _RIVER_SERVICE, "B": (*_RIVER_SERVICE, "--durable")}


class Failure(Exception):
    """A call failed or was miscounted, so the figures would mean nothing."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    quick: bool

    @property
    def seconds(self):
        """The length of one run under load."""
        return 0.6 if self.quick else 2.5

    def size(self, full):
        return full // 10 if self.quick else full

    def server(self, command=PRODUCT, **settings):
        """A server with a database of its own, not yet started."""
        return Server(tempfile.mkdtemp(dir=self.folder), command=command, **settings)

    def interleave(self, contenders):
        """Each contender's samples. They take turns, so that a busy spell slows them all."""
        samples = defaultdict(list)
        names = list(contenders)
        for _ in range(1 if self.quick else 3):
            for name in names:
                samples[name].append(contenders[name]())
            names.reverse()
        return dict(samples)


def seconds_taken(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began
