"""Under `feedback.default_label`, a label waits for its round's deadline, as the default does.

Learned on arrival, the reported labels would all come before the defaults of the same time. The
model would see a stream sorted by label, and its report would measure one.
"""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from regretless.errors import IdReused, Invalid, show
from regretless.features.batch import Batch, Column
from regretless.features.values import iso_time, weights
from regretless.learners.kinds import Outcomes
from regretless.limits import UNLIMITED, Limits
from regretless.session.call import Answers, Call, Plan, among, as_batch
from regretless.session.counter import Counter
from regretless.session.events import Event
from regretless.session.predictions import OpenPrediction
from regretless.session.saved import require
from regretless.session.supervised import SupervisedSession

_HOLD = ("id", "y", "weight")


class HoldingSession(SupervisedSession):
    def check(self, verb: str, call: Call) -> Plan:
        # Only the log and the deadline say when rounds were opened, and their waits are over.
        if verb == "update" and call.ids and "opened_at" not in call.batch.columns:
            late = self.open.settled_by(call)
            if waiting := {row: one for row, one in late.items() if one.teaches_at_deadline}:
                return self._check_holding(call, waiting)
        return super().check(verb, call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        if verb != "hold":
            return super().check_logged(verb, call)
        self.targets(call.batch, call.limits)  # a fork may have other labels
        return Plan(partial(self._hold, call.batch, call.now))

    def learn_at_deadline(self, due: list[OpenPrediction], now: float) -> None:
        rows = [(one.opened_at, *(one.held or (one.default_label, None))) for one in due]
        batch = as_batch(("opened_at", "y", "weight"), rows)
        self.serve("update", Call(batch, [one.id for one in due], now, UNLIMITED, rows=False))

    def opening(self, opened: OpenPrediction) -> list[Event]:
        events = super().opening(opened)
        if opened.held is not None:
            batch = as_batch(_HOLD, [(opened.id, *opened.held)])
            events.append(Event("hold", opened.opened_at, self.totals.rounds, batch))
        return events

    def verify_predictions(self, rounds: list[OpenPrediction], limits: Limits) -> None:
        super().verify_predictions(rounds, limits)
        if held := [opened for opened in rounds if opened.answered]:
            require(all(opened.teaches_at_deadline for opened in held), "a label is held idly")
            batch = as_batch(("y", "weight"), [opened.held or () for opened in held])
            self.targets(batch, limits)
            self._check_weights(batch)

    def _check_holding(self, call: Call, waiting: dict[int, OpenPrediction]) -> Plan:
        batch, y = call.batch, self.targets(call.batch, call.limits)
        self._check_weights(batch)
        xs, given = batch.cells("x"), list(zip(*map(batch.cells, ("y", "weight")), strict=True))
        # A new class is learned at once, while the limits on classes can still refuse it.
        held = {row: opened for row, opened in waiting.items() if row not in y.new}
        for row, opened in () if call.accepted else waiting.items():
            if xs[row] is not None:
                self.check_same_features(opened, xs[row], row)
            if opened.held not in (None, given[row]):
                raise IdReused(f"The round {show(opened.id)} already holds another label.", row=row)
        if not held:
            return super().check("update", call)

        others = [row for row in range(batch.count) if row not in held]
        counters: list[Counter] | None = None if call.counters is None else []
        learn = None
        if others:
            ids = [(call.ids or [])[row] for row in others]
            rest = call._replace(batch=batch.select(others), ids=ids, counters=counters)
            with among(others):
                learn = super().check("update", rest)

        def change() -> Answers:
            before = self.counter()
            learned = {} if learn is None else learn.change()
            self._hold(as_batch(_HOLD, [(o.id, *given[r]) for r, o in held.items()]), call.now)
            if call.counters is not None:
                done = accumulate(row not in held for row in range(batch.count))
                after = [before, *(counters or ())]
                call.counters.extend(after[count] for count in done)
            served = np.array([opened.served for opened in held.values()])
            answers = self.outcome_answers(Outcomes(served), y.indices[list(held)]) | {
                "status": ["held"] * len(held),
                "learn_at": [iso_time(opened.deadline) for opened in held.values()],
            }
            learned["status"] = ["learned"] * len(others)
            return _interleaved(batch.count, (list(held), answers), (others, learned))

        return Plan(change, None if learn is None else learn.encoded)

    def _check_weights(self, batch: Batch) -> None:
        if weights(batch) is not None and not self.config.needs.weights:
            raise Invalid(f"{self.config.algorithm} takes no weight.")

    def _hold(self, batch: Batch, now: float) -> Answers:
        ids, labels, counted = map(batch.cells, _HOLD)
        if not self.config.needs.weights:  # a fork may have another algorithm
            counted = [None] * batch.count
        for round_id, label, weight in zip(ids, labels, counted, strict=True):
            if (opened := self.open.get(round_id)) is not None and opened.teaches_at_deadline:
                opened.held = label, weight
        columns: dict[str, Column] = dict(zip(_HOLD, (ids, labels, counted), strict=True))
        self.log("hold", now, Batch(batch.count, columns))
        return {}


def _interleaved(count: int, *parts: tuple[list[int], Answers]) -> Answers:
    """The answers of a whole batch, from those of some of its rows."""
    whole: dict[str, list[Any]] = {}
    for rows, answers in parts:
        for field, values in answers.items():
            column = whole.setdefault(field, [None] * count)
            for row, value in zip(rows, values, strict=True):
                column[row] = value
    return whole
