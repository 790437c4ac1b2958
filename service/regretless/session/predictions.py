"""What the sessions that take `predict` and `update` share: how a round is kept and logged."""

from dataclasses import dataclass
from typing import Any

from regretless.features.batch import Batch, Column
from regretless.learners.base import Label
from regretless.session.base import Session
from regretless.session.call import Call
from regretless.session.events import Event
from regretless.session.open_rounds import Numbers, OpenRound, OpenRounds


@dataclass(slots=True)
class OpenPrediction(OpenRound):
    """A prediction that waits for its label.

    served: the index of the class, a regressor's value, or None where a point was played.
    ticket: the float64s that the learner asked to have back, or the point.
    held: a label and its weight, which came early and wait for the deadline.
    """

    served: int | float | None
    ticket: Numbers
    default_label: Label | float | None = None
    held: tuple[Label | float, float | None] | None = None

    @property
    def nbytes(self) -> int:
        return self.size() + len(self.ticket)

    @property
    def answered(self) -> bool:
        return self.held is not None

    @property
    def teaches_at_deadline(self) -> bool:
        return self.default_label is not None


class PredictingSession(Session):
    round_class = OpenPrediction
    open: OpenRounds[OpenPrediction]

    def log_update(
        self, call: Call, late: dict[int, OpenPrediction], columns: dict[str, Column]
    ) -> None:
        count = call.batch.count
        if call.ids:
            columns["id"] = call.ids
        if late:
            columns["opened_at"] = [late[r].opened_at if r in late else None for r in range(count)]
        self.log("update", call.now, Batch(count, columns), learned=count)

    def opening(self, opened: OpenPrediction) -> list[Event]:
        x: dict[str, Any] = {} if opened.served is None else {"x": [opened.features()]}
        batch = Batch(1, {"id": [opened.id], **x})
        return [Event("predict", opened.opened_at, self.totals.rounds, batch)]
