"""A real `regretless serve` process on a free loopback port."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import httpx

from tests.support.forked import Forked
from tests.support.traffic import PLAIN

_START_SECONDS = 120


class Server:
    """`with Server(folder) as server:` serves `server.url`. It keeps its port across restarts.

    Keyword arguments are settings, as in `Server(folder, max_body_bytes=100)`. A `command`
    starts it as a user would, in a new interpreter. Otherwise it is forked, and first calls
    `prepare`, a function that it can import.
    """

    def __init__(self, folder, *, command=None, prepare=None, **settings):
        self.folder = Path(folder)
        self.command, self._prepare = command, prepare
        self.settings = {"database": self.folder / "regretless.db", "port": 0, **settings}
        self.process = None
        self.url = None
        self._log = self.folder / f"server-{id(self):x}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("REGRETLESS_")}
        environment |= {f"REGRETLESS_{k.upper()}": str(v) for k, v in self.settings.items()}
        with self._log.open("wb") as log:
            if self.command is None:
                self.process = Forked(["serve"], self.folder, environment, self._log, self._prepare)
            else:
                self.process = subprocess.Popen(
                    [*self.command, "serve"],
                    cwd=self.folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
        give_up = time.monotonic() + _START_SECONDS
        while not (announced := re.search(r"http://[\w.]+:(\d+)\W", self.log())):
            if self.process.poll() is not None or time.monotonic() > give_up:
                self.kill()
                raise RuntimeError(f"The server did not start:\n{self.log()}")
            time.sleep(0.02)
        self.settings["port"] = int(announced[1])
        self.url = f"http://127.0.0.1:{announced[1]}"
        with self.http() as http:
            http.get("/healthz").raise_for_status()
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def log(self):
        return self._log.read_text()

    def http(self, **arguments):
        return httpx.Client(base_url=self.url, timeout=_START_SECONDS, **PLAIN, **arguments)
