"""Finds the pulls that a range of rounds leaves out.

Rounds are numbered as their rewards arrive. If failures come later than successes, or never, a
range of rounds is a biased sample of the pulls, and an interval has to allow for the rest.
"""

from regretless.session.events import Event


class Attrition:
    """Follows a log's pulls by their ids, numbering them in the order they were made."""

    def __init__(self, first_round: int, last_round: int) -> None:
        self.dropped = 0  # rounds that expired or were cancelled during the range
        self._first, self._last = first_round, last_round
        self._open: dict[str | None, int] = {}
        self._pulls = self._start = self._stop = self._answered = 0

    @property
    def missing(self) -> int:
        """The pulls with no reward in the range, from its start to the newest pull with one."""
        return self._stop - self._start - self._answered if self._answered else 0

    def visit(self, event: Event) -> None:
        """Take in an event that holds none of the range's rounds."""
        if shown := self._shown(event):
            numbers = range(self._pulls, self._pulls + len(shown))
            self._open.update(zip(shown, numbers, strict=True))
            self._pulls = numbers.stop
            if event.rounds < self._first - 1:
                self._start = self._pulls
        elif event.verb in ("reward", "expire", "cancel"):
            for round_id in event.batch.cells("id"):
                self._open.pop(round_id, None)
            if event.verb != "reward" and self._first - 1 <= event.rounds <= self._last:
                self.dropped += event.batch.count

    def answer(self, round_id: str | None) -> bool:
        """Take in one of the range's rounds. False if its pull is not in the log."""
        number = self._open.pop(round_id, None)
        if number is None:
            return False
        self._start, self._stop = min(self._start, number), max(self._stop, number + 1)
        self._answered += 1
        return True

    def _shown(self, event: Event) -> list[str]:
        """The rounds that this event makes count. A deferred ranking counts once it is active."""
        cells = event.batch.cells
        if event.verb in ("pull", "rank"):
            return [one for one, held in zip(cells("id"), cells("defer"), strict=True) if not held]
        if event.verb != "hold":
            return []
        active = (one for one, active in zip(cells("id"), cells("active"), strict=True) if active)
        return [one for one in dict.fromkeys(active) if one not in self._open]
