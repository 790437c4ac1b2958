"""Where and when SQLite's writer works."""

import time

from regretless.store.backends.sqlite import PAGE_BYTES
from regretless.store.records import Write

_SMALL_BYTES = 512 * 2**10
_QUICK_SECONDS, _COMMITS_AVERAGED, _SLOW_SPELL_SECONDS = 0.003, 16, 2.0
_CHECKPOINT_BYTES = 2 * 2**20
_PAGES_PER_COMMIT = 3


class Pace:
    """Passing the GIL to the writer's thread and back costs more than a small commit on a quick
    disk. So those are made on the event loop, for as long as they stay quick."""

    def __init__(self) -> None:
        self._typical_seconds = 0.0
        self._slow_until = 0.0
        self._logged_bytes = 0

    def suits_the_loop(self, writes: list[Write], nbytes: int) -> bool:
        if any(w.create or w.delete or w.trimmed or w.superseded or w.forgotten for w in writes):
            return False  # their cost is not in their size
        return nbytes <= _SMALL_BYTES and time.monotonic() >= self._slow_until

    def note(self, seconds: float) -> None:
        """How long a commit on the loop took."""
        self._typical_seconds += (seconds - self._typical_seconds) / _COMMITS_AVERAGED
        if self._typical_seconds > _QUICK_SECONDS:
            self._typical_seconds = _QUICK_SECONDS / 2
            self._slow_until = time.monotonic() + _SLOW_SPELL_SECONDS

    def checkpoint_due(self, nbytes: int) -> bool:
        """Count a commit of this size towards the write-ahead log's next checkpoint."""
        self._logged_bytes += nbytes + _PAGES_PER_COMMIT * PAGE_BYTES
        due = self._logged_bytes >= _CHECKPOINT_BYTES
        if due:
            self._logged_bytes = 0
        return due
