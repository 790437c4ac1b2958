"""Finding the rows of the log that a fork leaves out: each dropped round, with its opening."""

from collections import defaultdict
from collections.abc import Collection

from regretless.fields import OPENING_VERBS
from regretless.sessions.state.events import SETTING_VERBS, Event, learned

_Place = tuple[int, int]  # an event's position among those visited, and a row in it


class Omissions:
    """Visit the events in order. Then `rows` has what to leave out of each, by its position.

    An id can be used again once it is forgotten, so a round is followed from its opening to its
    end, not looked up by its id.
    """

    def __init__(self, numbers: Collection[int], ids: Collection[str], last: int) -> None:
        self.rows: dict[int, set[int]] = defaultdict(set)
        self.rounds = 0  # how many of those omitted were learned from
        self.unseen_ids = set(ids)
        self.opened_earlier: list[str] = []  # before the first event visited
        self.first_omitted = False  # whether the row that gave the session its dimension goes
        self._numbers, self._ids, self._last = set(numbers), set(ids), last
        self._open: dict[str, list[_Place]] = {}
        self._earlier: set[str] = set()
        self._position = -1
        self._first: _Place | None = None

    def begin_with(self, open_ids: Collection[str]) -> None:
        """Name the rounds that are already open at the first event."""
        self._earlier = set(open_ids)
        self.opened_earlier = [round_id for round_id in open_ids if round_id in self._ids]
        self.unseen_ids -= self._earlier

    def visit(self, event: Event) -> None:
        self._position += 1
        if event.verb in SETTING_VERBS:
            return
        self._first = self._first or (self._position, 0)
        for row, round_id in enumerate(event.batch.cells("id")):
            place, number = (self._position, row), event.rounds + row + 1 if learned(event) else 0
            self.unseen_ids.discard(round_id)
            if round_id in self._ids:
                self._omit([place])
                self.rounds += 0 < number <= self._last
            elif event.verb in (*OPENING_VERBS, "hold"):
                self._open.setdefault(round_id, []).append(place)
            else:
                before = self._open.pop(round_id, [])
                if number in self._numbers:
                    self._omit([*before, place])
                    self.rounds += number <= self._last
                    if round_id in self._earlier:
                        self.opened_earlier.append(round_id)
                self._earlier.discard(round_id)

    def _omit(self, places: list[_Place]) -> None:
        for position, row in places:
            self.rows[position].add(row)
        self.first_omitted |= self._first in places
