"""A real PostgreSQL server of the tests' own, on a free loopback port."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import needs

_START_SECONDS = 60
_ROLE = "regretless"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _program(name):
    """Debian keeps the server's programs off the PATH, in a folder for each version."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return needs.program(name, *versions)


class Postgres:
    """`with Postgres() as postgres:` then `postgres.new_database()`. It keeps its port."""

    def __init__(self):
        try:
            import psycopg
        except ImportError:
            needs.missing("psycopg is not installed")
        self._psycopg = psycopg
        self._initdb, self._postgres = _program("initdb"), _program("postgres")
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._numbers = itertools.count()
        self._folder = None
        self.port = free_port()
        self.process = None

    def __enter__(self):
        # Not under pytest's own folders, which another user may not enter.
        self._folder = Path(tempfile.mkdtemp(prefix="regretless-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ["--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        if self._spawn(self._initdb, "--username", _ROLE, *options).wait():
            raise RuntimeError(f"initdb failed:\n{self.log()}")
        return self.start()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "shared_buffers": "32MB",
            "max_connections": 200,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.process = self._spawn(self._postgres, *options)
        give_up = time.monotonic() + _START_SECONDS
        while True:
            try:
                self.execute("SELECT 1")
            except self._psycopg.OperationalError:
                if self.process.poll() is not None or time.monotonic() > give_up:
                    raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}") from None
                time.sleep(0.02)
            else:
                return self

    def stop(self, how=signal.SIGINT):
        """By default it ends every connection and shuts down cleanly."""
        self.process.send_signal(how)
        self.process.wait(_START_SECONDS)

    def crash(self):
        """Stop at once, so that the next start recovers from the write-ahead log."""
        self.stop(signal.SIGQUIT)

    def restart(self):
        self.stop()
        return self.start()

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def execute(self, statement, url=None):
        """The rows of one statement, run in the database at `url` or else the first one."""
        with self._psycopg.connect(url or self._url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def log(self):
        return (self._folder / "log").read_text()

    def _url(self, database):
        return f"postgresql://{_ROLE}@127.0.0.1:{self.port}/{database}"

    def _spawn(self, program, *options):
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [program, "-D", self._folder / "data", *options],
                cwd=self._folder,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
