"""Sessions whose learner plays a point and is then told a gradient or losses."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from regretless.errors import Invalid, show
from regretless.features.batch import Batch
from regretless.features.space import Encoded
from regretless.fields import Verb
from regretless.learners.base import Kind
from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.reports.base import Report
from regretless.reports.optimiser import OptimiserReport
from regretless.session.base import Session
from regretless.session.call import Answers, Call, Plan
from regretless.session.config import Config
from regretless.session.saved import require
from regretless.session.supervised import OpenPrediction


class OptimiserSession(Session):
    kind: ClassVar[Kind] = "optimiser"
    round_class = OpenPrediction

    @property
    def told(self) -> str:
        """The field that an update carries in place of x and y."""
        return str(self.config.needs.vector_field)

    def check(self, verb: str, call: Call) -> Plan:
        return self._check_play(call) if verb == "predict" else self._check_step(call)

    def reply_values(self, verb: str, call: Call) -> int:
        return super().reply_values(verb, call) * (1 + self.space.width // 4)

    def new_reporter(self, rounds_before: int) -> Report:
        return OptimiserReport(rounds_before)

    def learn_at_deadline(self, due: list[OpenPrediction], now: float) -> None:
        raise ValueError("a point has no default feedback")

    def opened_by(self, opened: OpenPrediction) -> tuple[str, dict[str, Any]]:
        return "predict", {}

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        return ["gradient", "loss"]

    def verify(self, limits: Limits) -> None:
        self.check_terms(self.terms)
        for opened in self.open:
            self.verify_point(opened)

    def verify_point(self, opened: OpenPrediction) -> None:
        point = np.frombuffer(opened.ticket)
        require(opened.served is opened.default_label is None, "a number stands for a point")
        require(len(point) == self.space.width, "an open point has the wrong length")
        farthest = np.abs(point).max(initial=0.0)
        require(farthest <= 2 * MAX_MAGNITUDE, "an open point lies outside every domain")

    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        return ("predict", {}) if self.space.fixed else ("update", {self.told: x})

    def sample_feedback(self, opened: OpenPrediction, x: Any, magnitude: float) -> dict[str, Any]:
        return {self.told: x}

    def _copies(self, verb: str, batch: Batch) -> bool:
        return True

    def _check_play(self, call: Call) -> Plan:
        if not self.space.fixed:
            raise Invalid(
                "There is no point to play until the dimension is known; declare "
                f"features.dimension, or first send an update with {self.told}."
            )
        _check_reply_size(call, self.space.width)
        if ids := self.open.ids_to_open(call):
            payload = sum(map(len, ids)) + len(ids) * 8 * self.space.width
            self.open.check_room(len(ids), payload, call.limits)
        return Plan(partial(self._play, call, ids))

    def _play(self, call: Call, ids: list[str] | None) -> Answers:
        point = self.learner.point()
        if ids is not None:
            deadline, ticket = call.now + self.terms.wait_seconds, point.tobytes()
            for round_id in ids:
                self.open.add(OpenPrediction(round_id, call.now, deadline, b"null", None, ticket))
            self.log("predict", call.now, Batch(len(ids), {"id": ids}))
        return {"prediction": [self.space.present(point)] * call.batch.count}

    def _check_step(self, call: Call) -> Plan:
        if any(value is not None for other in ("x", "y") for value in call.batch.cells(other)):
            raise Invalid(f"{self.told} takes the place of x and y; send one or the other.")
        late = self.open.settled_by(call)
        for row, opened in late.items():
            if opened.served is not None:
                raise Invalid(f"The round {show(opened.id)} was opened with x; send y.", row=row)
        encoded = self.space.encode(call.batch, self.told, call.limits)
        if call.rows:
            _check_reply_size(call, encoded.width)
        self.pipeline.check_growth(encoded, call.limits)
        return Plan(partial(self._step, call, late, encoded), encoded)

    def _step(self, call: Call, late: dict[int, OpenPrediction], encoded: Encoded) -> Answers:
        learner, count = self.learner, call.batch.count
        points, losses = [], []
        for row, _ in self.learning_runs(count, call.now, range(count), call.counters):
            self.pipeline.widen(encoded, row)
            width = learner.shape.width
            served = None
            if row in late:
                self.open.close(late[row])
                played = np.frombuffer(late[row].ticket)
                served = np.pad(played, (0, width - len(played)))
            if call.rows:
                points.append(self.space.present(learner.point() if served is None else served))
            losses.append(learner.step(encoded.rows.dense(row, width), served))
        self.reporter_of(OptimiserReport).record(np.array(losses))
        self.log_update(call, late, {self.told: encoded.given, "loss": np.array(losses)})
        return {"prediction": points, "loss": losses} if call.rows else {}


def _check_reply_size(call: Call, width: int) -> None:
    call.limits.enforce(
        "max_batch_values", call.batch.count * width, "Numbers in the reply", "Send smaller batches"
    )
