"""Database drivers that fail on cue, at any statement or commit."""

import sqlite3
import threading
from contextlib import contextmanager

import psycopg
from sqlalchemy import Engine, event


class Fault:
    """`arm(n)` fails the driver's call after the next n: before it takes effect, or just after."""

    def __init__(self):
        self.fired = 0
        self._lock = threading.Lock()
        self.disarm()

    def arm(self, calls, *, afterwards=False):
        self._left, self._afterwards = calls, afterwards

    def disarm(self):
        self.arm(-1)

    def around(self, call, error):
        def wrapped(*arguments, **keywords):
            with self._lock:
                self._left -= 1
                fails = self._left == -1
            if not fails:
                return call(*arguments, **keywords)
            self.fired += 1
            if self._afterwards:
                call(*arguments, **keywords)
            raise error("an injected fault")

        return wrapped


@contextmanager
def faulty_drivers():
    fault = Fault()

    def failing(base, error, *names, **more):
        methods = {name: fault.around(getattr(base, name), error) for name in names}
        return type(f"Faulty{base.__name__}", (base,), methods | more)

    statements = ("execute", "executemany")
    lite_cursor = failing(sqlite3.Cursor, sqlite3.OperationalError, *statements)
    lite = failing(
        sqlite3.Connection,
        sqlite3.OperationalError,
        "execute",
        "commit",
        cursor=lambda self: sqlite3.Connection.cursor(self, lite_cursor),
    )
    postgres_cursor = failing(psycopg.Cursor, psycopg.OperationalError, *statements)
    postgres = failing(psycopg.Connection, psycopg.OperationalError, "commit")

    def connect(dialect, _, arguments, keywords):
        if dialect.name == "sqlite":
            return sqlite3.connect(*arguments, **keywords, factory=lite)
        return postgres.connect(*arguments, **keywords, cursor_factory=postgres_cursor)

    event.listen(Engine, "do_connect", connect)
    try:
        yield fault
    finally:
        event.remove(Engine, "do_connect", connect)
