"""Replays the log that a default learner of format 2 left after its last snapshot.

Its rules are gone, so what was served cannot be worked out again. The present members learn each
round, while the counter and the report take what the log, the receipts and the stored counter say
was served. Only the curve's regret and bound stand still over these rounds.
"""

from math import exp, inf
from typing import Any

import numpy as np
import orjson

from regretless.learners.auto.supervised import format_2
from regretless.learners.base import Tally
from regretless.learners.kinds import Lesson, Outcomes
from regretless.session import snapshot
from regretless.session.events import Event
from regretless.session.saved import Saved


class FormerTail:
    """Stands in for the session's learner until `finish`. `stored` is the snapshot, if any."""

    def __init__(self, session: Any, stored: bytes | memoryview | None) -> None:
        self._session, self._learner = session, session.learner
        self._tally: Tally = self._learner.tally()
        self._opened: set[str] = set()
        self._logged: dict[str, list[Any]] = {}  # of the update that is being replayed
        self._row = 0
        self._intervals = None
        if session.kind == "regressor":
            saved = Saved() if stored is None else snapshot.parts(stored)
            self._intervals = _Intervals(
                saved, self._learner.params.coverage, session.totals.rounds
            )
        session.learner = self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def replay(self, event: Event) -> None:
        batch = event.batch
        if event.verb == "predict":
            self._opened.update(batch.cells("id"))
            if self._intervals is not None:
                self._intervals.open(batch.cells("id"))
        elif event.verb == "update":
            fields = ("id", "prediction", "loss", "probability")
            self._logged = {field: batch.cells(field) for field in fields}
            self._row = 0
            for round_id, served in zip(
                self._logged["id"], self._logged["prediction"], strict=True
            ):
                if (opened := self._session.open.get(round_id)) is not None:
                    opened.served = served
        self._session.replay(event)

    def learn(self, lesson: Lesson) -> Outcomes:
        rows = slice(self._row, self._row + len(lesson.y))
        self._row = rows.stop
        served, loss = (np.array(self._logged[field][rows]) for field in ("prediction", "loss"))
        made = self._learner.learn(lesson)
        total, errors = sum(loss.tolist(), self._tally.loss or 0.0), self._tally.model_errors
        if self._intervals is not None:
            self._tally = self._tally._replace(loss=total)
            ids = self._logged["id"][rows] if lesson.ticket is not None else [None] * len(served)
            covered = map(self._intervals.learn, ids, served.tolist(), lesson.y.tolist())
            return Outcomes(served, loss, None, np.array(list(covered), float))
        errors = (errors or 0) + int(np.count_nonzero(served != lesson.y))
        self._tally = self._tally._replace(loss=total, model_errors=errors)
        every = np.arange(len(served))
        of_served = np.array(self._logged["probability"][rows])
        of_label = np.exp(-loss / (1 if lesson.weights is None else lesson.weights))
        probabilities = np.zeros_like(made.probabilities)
        if lesson.known == 2:
            probabilities[:, :2] = 1 - of_served[:, None]
        # A class that was unknown when the round was served had no probability.
        probabilities[every, lesson.y] = of_label * (made.probabilities[every, lesson.y] > 0)
        probabilities[every, served] = of_served
        return Outcomes(served, loss, probabilities)

    def tally(self) -> Tally:
        return self._tally

    def still_open(self) -> list[str]:
        """The rounds that were opened in the tail, whose replies only their receipts hold."""
        return [round_id for round_id in self._opened if self._session.open.get(round_id)]

    def finish(self, replies: dict[str, dict[str, Any]], counter: dict[str, Any] | None) -> None:
        """Put the learner back. `counter` is the stored one, if the log ends here."""
        session, tally = self._session, self._tally
        session.learner = self._learner
        if counter is not None:
            tally = Tally(**{field: counter.get(field) for field in Tally._fields})
        self._learner.mixture.resume(tally, session.totals.rounds)
        for round_id, reply in replies.items():
            opened, served = session.open.get(round_id), reply["prediction"]
            if self._intervals is None:
                opened.served = -1 if served is None else session.choices.find(served)
                ticket = format_2.ticket(np.array(reply["probabilities"], float))
            else:
                low, high = reply["interval"]
                ends = -inf if low is None else low, inf if high is None else high
                opened.served, ticket = served, format_2.ticket(np.array([served], float), *ends)
            opened.ticket = ticket.tobytes()


class _Intervals:
    """The log does not say whether an interval held, but its width followed from logged errors."""

    def __init__(self, saved: Saved, coverage: float, rounds: int) -> None:
        tracker = saved.arrays.get("model.intervals.tracker", np.zeros(3)).tolist()
        self._rounds, self._error, self._theta = rounds, tracker[1], tracker[2]
        self._alpha = 1 - coverage
        lines = saved.take_text("open").splitlines() if saved.arrays else []
        self._open = {
            opened["id"]: format_2.opening(np.array(opened["ticket"]))
            for opened in map(orjson.loads, lines)
        }

    def open(self, ids: list[str]) -> None:
        self._open |= dict.fromkeys(ids, self._now())

    def learn(self, round_id: str | None, served: float, y: float) -> bool:
        half, issued = self._open.pop(round_id, self._now())
        covered = served - half <= y <= served + half
        rate = min(0.05, 1 / (max(self._rounds - issued, 0) + 1))
        self._theta = max(self._theta + rate * (1 - covered - self._alpha), -5.0)
        if self._rounds:
            self._error += max(1 / self._rounds, 0.05) * (abs(y - served) - self._error)
        self._rounds += 1
        return covered

    def _now(self) -> tuple[float, int]:
        unbounded = self._rounds < 3 or self._theta > 5
        return inf if unbounded else 2 * self._error * exp(self._theta), self._rounds
