"""A fork's omissions and corrections: found by one pass over the log, and made in the next."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from regretless.features.batch import Batch
from regretless.features.values import period
from regretless.server.history.fork.config import Fork, Span
from regretless.session.events import SETTING_VERBS, Event, learned

_FEEDBACK = ("y", "rewards", "reward", "gradient", "losses")
_Place = tuple[int, int]  # an event's position among those visited, and a row in it


def feedback_field(event: Event) -> str | None:
    """The column that holds an event's labels or rewards."""
    return next((name for name in _FEEDBACK if name in event.batch.columns), None)


@dataclass
class Edits:
    """The changes that a fork makes to its source's events as they pass.

    skipping: the ids of dropped rounds that are still open in the source.
    relabel, relabel_rounds: corrections by id, and by round number.
    choose: the rows of each event, in order, at which a dropped round begins.
    dropped_ids: those whose latest round was dropped.
    """

    skipping: set[str] = field(default_factory=set)
    relabel: dict[str, Any] = field(default_factory=dict)
    relabel_rounds: dict[int, Any] = field(default_factory=dict)
    choose: Callable[[Event], Iterable[int]] = lambda _: ()
    dropped_ids: set[str] = field(default_factory=set)
    dropped: int = 0

    def drop_open(self, ids: Iterable[str]) -> None:
        """Drop rounds that were opened before the first event."""
        new = set(ids) - self.skipping
        self.skipping |= new
        self.dropped_ids |= new
        self.dropped += len(new)

    def left_out(self, event: Event) -> set[int]:
        """The rows that belong to dropped rounds. It must be shown every event, in order."""
        rows = set(self.choose(event))
        if event.verb in SETTING_VERBS or not (rows or self.skipping or self.dropped_ids):
            return rows
        ends = ends_rounds(event)
        for row, round_id in enumerate(event.batch.cells("id")):
            if round_id in self.skipping:
                rows.add(row)
                if ends:
                    self.skipping.remove(round_id)
            elif row not in rows:
                self.dropped_ids.discard(round_id)
            else:
                self.dropped += 1
                if round_id is not None:
                    self.dropped_ids.add(round_id)
                    if not ends:
                        self.skipping.add(round_id)
        return rows

    def corrections(self, event: Event) -> dict[int, Any]:
        """The right label or reward for each row that is to get one."""
        if not (self.relabel or self.relabel_rounds) or feedback_field(event) is None:
            return {}
        numbered = self.relabel_rounds if learned(event) else {}
        return {
            row: value
            for row, round_id in enumerate(event.batch.cells("id"))
            if (value := numbered.get(event.rounds + row + 1, self.relabel.get(round_id)))
            is not None
        }

    def corrected(self, event: Event) -> Event:
        """The very same event, unless it has a label or reward to correct."""
        batch, corrections = event.batch, self.corrections(event)
        if not corrections or (name := feedback_field(event)) is None:
            return event
        changed: dict[str, Any] = {name: list(batch.cells(name))}
        if "source" in batch.columns:
            changed["source"] = list(batch.cells("source"))
        for row, value in corrections.items():
            listed = name == "rewards" and not isinstance(value, list)
            changed[name][row] = [value] if listed else value
            if "source" in changed and changed["source"][row] == "default":
                changed["source"][row] = "reward"
        return event._replace(batch=Batch(batch.count, batch.columns | changed))


def ends_rounds(event: Event) -> bool:
    return bool(learned(event)) or event.verb in ("expire", "cancel")


class Omissions:
    """A search for the rounds to drop. Once it has seen each event, `rows` has where they begin.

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
        ends = request.drop_between
        self.between = period(ends[0], ends[1], "drop_between") if ends else None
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
