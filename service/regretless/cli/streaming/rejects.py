"""The bad lines that `regretless stream --on-error skip` passes over."""

from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any

import orjson

from regretless.cli import terminal
from regretless.errors import InvalidConfig, Problem, show

_MOST_SHOWN = 10


class Rejects:
    """Each is told once, however often its file is read, and added to the file at `path` at once.

    is_text: whether a place is a line's number, or else a row's position from 0.
    """

    def __init__(self, path: str | None, source: str, stack: ExitStack) -> None:
        self.places: set[int] = set()
        self.is_text = True
        self._path = path
        self._lock = Lock()  # the threads that read, check and send all find some
        self._file = None
        if path is None:
            return
        try:
            if source != "-" and Path(path).exists() and Path(path).samefile(source):
                raise InvalidConfig("--rejects names the file that is being read; name another.")
            self._file = stack.enter_context(Path(path).open("ab", buffering=0))  # noqa: SIM115
        except OSError as error:
            raise InvalidConfig(f"Cannot open {show(error.filename)}: {error.strerror}.") from None

    def __call__(self, place: int, problem: Problem, content: Any) -> None:
        self.add(place, problem.code, problem.extra.get("cause", problem.detail), content)

    def add(self, place: int, code: str, cause: str, content: Any) -> None:
        where, cause = "line" if self.is_text else "row", terminal.as_options(cause)
        with self._lock:
            if place in self.places:
                return
            self.places.add(place)
            if self._file is not None:
                record = {where: place, "code": code, "detail": cause, "content": content}
                self._file.write(orjson.dumps(record, default=str) + b"\n")
            # Without a file, this is the only record of them.
            if self._file is None or len(self.places) <= _MOST_SHOWN:
                terminal.note(f"Skipped {where} {place}: {cause}")

    def summary(self) -> str:
        kept = f"; they are in {self._path}" if self._path else "; --rejects FILE would keep them"
        return f"Bad {'lines' if self.is_text else 'rows'} skipped: {len(self.places):,}{kept}."
