"""The changes that a fork makes to its source's events as they pass: omissions and corrections."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from regretless.features.batch import Batch
from regretless.server.history.fork.omissions import ends_rounds
from regretless.session.events import SETTING_VERBS, Event, learned

_FEEDBACK = ("y", "rewards", "reward", "gradient", "losses")


def feedback_field(event: Event) -> str | None:
    """The column that holds an event's labels or rewards."""
    return next((name for name in _FEEDBACK if name in event.batch.columns), None)


@dataclass
class Edits:
    """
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
