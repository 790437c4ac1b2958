"""Finding the rounds that a fork is asked to drop, before it replays them."""

from collections import defaultdict
from collections.abc import Collection

from regretless.errors import Invalid
from regretless.features.batch import Batch
from regretless.features.values import times
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.span import Span
from regretless.session.events import SETTING_VERBS, Event, learned

_Place = tuple[int, int]  # an event's position among those visited, and a row in it
_LISTED_PRECISION = 0.001  # so that a round's `learned_at` can be given as either end


def ends_rounds(event: Event) -> bool:
    return bool(learned(event)) or event.verb in ("expire", "cancel")


class Omissions:
    """Visit the events in order. Then `rows` has where each dropped round begins, by position.

    An id can be used again once it is forgotten, so a round is followed from its opening to its
    end, not looked up by its id.
    """

    def __init__(
        self, request: Fork, span: Span, latest: int, open_ids: Collection[str] = ()
    ) -> None:
        """`open_ids` are the rounds that are already open at the first event."""
        self._ids = set(map(str, request.drop_ids or ()))
        self._numbers = set(request.drop or ())
        # A fork that goes on cannot stop at its last round, so it drops those after it.
        self._rewound = range(span.last + 1, latest + 1) if span.open_ended else range(0)
        self.between = _times(request.drop_between)
        self.rows: dict[int, set[int]] = defaultdict(set)
        self.rounds = 0  # how many of those dropped were learned from, within the span
        self.unseen_ids = self._ids - set(open_ids)
        self.opened_earlier = [round_id for round_id in open_ids if round_id in self._ids]
        self.first_omitted = False  # whether the row that gave the session its dimension goes
        self._span = span
        self._open: dict[str, _Place | None] = dict.fromkeys(open_ids)
        self._position = -1
        self._first: _Place | None = None

    def __bool__(self) -> bool:
        return bool(self._ids or self._numbers or self._rewound or self.between)

    def visit(self, event: Event) -> None:
        self._position += 1
        if event.verb in SETTING_VERBS:
            return
        self._first = self._first or (self._position, 0)
        ends, learns = ends_rounds(event), learned(event) > 0
        timely = self.between is not None and self.between[0] <= event.time < self.between[1]
        for row, round_id in enumerate(event.batch.cells("id")):
            place, number = (self._position, row), event.rounds + row + 1
            self.unseen_ids.discard(round_id)
            began = (self._open.pop if ends else self._open.setdefault)(round_id, place)
            named = round_id in self._ids
            if named or (learns and (timely or number in self._numbers or number in self._rewound)):
                self.rounds += learns and self._span.first <= number <= self._span.last
                if began is not None:
                    self.rows[began[0]].add(began[1])
                    self.first_omitted |= began == self._first
                elif not named:
                    self.opened_earlier.append(round_id)


def _times(ends: list[str | float] | None) -> tuple[float, float] | None:
    if ends is None:
        return None
    try:
        start, stop = (float(time or 0) for time in times(Batch(2, {"time": ends})))
    except Invalid as problem:
        raise Invalid(f"drop_between: each {problem}") from None
    if stop < start:
        raise Invalid("drop_between ends before it begins; give the earlier time first.")
    return start, stop + _LISTED_PRECISION
