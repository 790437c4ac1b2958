"""A server of an experiment's own, which leaves nothing behind."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from regretless.experiments import ExperimentError
from regretless_client import Client

# Long, because the first call to a learner compiles it.
PATIENCE_SECONDS = 180.0
_STOP_SECONDS = 10.0


@contextmanager
def temporary_server() -> Iterator[Client]:
    """A client of a new server on a free loopback port, with default settings and no sessions."""
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("REGRETLESS_")}
    with TemporaryDirectory(prefix="regretless-experiment-") as folder:
        log, database = Path(folder, "server.log"), Path(folder, "regretless.db")
        # -P keeps the files of the user's working directory from shadowing modules.
        command = [sys.executable, "-P", "-m", "regretless", "serve", "--port", "0"]
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*command, "--database", str(database)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            with Client(
                _announced_url(process, log),
                api_key=" ",  # blank, so that the user's key for another server is not sent
                timeout=PATIENCE_SECONDS,
                retry_for=0,  # nobody would restart it
                transport=httpx.HTTPTransport(),  # past any proxy in the environment
            ) as client:
                yield client
        finally:
            _stop(process)


def _announced_url(process: subprocess.Popen[bytes], log: Path) -> str:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not (url := re.search(r"(http://127\.0\.0\.1:\d+)\D", log.read_text(errors="replace"))):
        if process.poll() is not None or time.monotonic() > give_up:
            said = log.read_text(errors="replace").strip().rpartition("\n")[2] or "nothing"
            raise ExperimentError(
                f"The temporary server did not start. It said: {said}. "
                "Run `regretless serve` to see more, or use another server with --url."
            )
        time.sleep(0.05)
    return url[1]


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:  # also after a second Ctrl-C
        process.kill()
        process.wait()
