"""`predict` and `update` for classifiers and regressors."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.errors import IdReused, Invalid, show
from regretless.features.batch import Batch, Column, cell
from regretless.features.space import Encoded, FeatureSpace
from regretless.features.values import compact_json, flags, weights
from regretless.features.vocabulary import Classes
from regretless.fields import Verb
from regretless.learners.base import Label, Shape
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Predictions, Supervised
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Floats
from regretless.numerics.rows import Rows
from regretless.session.base import Session
from regretless.session.call import (
    Answers,
    Call,
    Plan,
    as_batch,
    unknown_round,
    warnings_by_row,
)
from regretless.session.feedback import Holds, hold, learn_or_hold
from regretless.session.pending import Numbers, OpenRound, OpenRounds
from regretless.session.saved import require
from regretless.session.windowing import windowed, windowed_prediction

_ROUNDS_AT_ONCE = 256
_SCORES_AT_ONCE = 2**16  # rows times classes: a learner may work with dozens of numbers for each
_MOST_EXPLAINED = 2_048  # the columns that an explanation may list although x lacks them


@dataclass(slots=True)
class OpenPrediction(OpenRound):
    """A prediction that waits for its label.

    served: the index of the class, a regressor's value, or None where a point was played.
    ticket: the float64s that the learner asked to have back, or the point.
    held: a label and its weight, which came early and wait for the deadline.
    """

    HOLD = ("id", "y", "weight")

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

    def holding(self) -> tuple[Any, ...] | None:
        return self.held and (self.id, *self.held)


class _Update(NamedTuple):
    """A checked `update`. `late` holds the open rounds that it settles, by row."""

    call: Call
    encoded: Encoded
    y: Classes
    weights: Floats | None
    late: dict[int, OpenPrediction]


class SupervisedSession(Session):
    round_class = OpenPrediction
    open: OpenRounds[OpenPrediction]
    learner: Supervised[Any]
    seconds_per_row = 1e-6

    @abstractmethod
    def targets(self, batch: Batch, limits: Limits) -> Classes:
        """The field `y` as the learner takes it."""

    @abstractmethod
    def served(self, prediction: NDArray[Any], probabilities: Any, known: int) -> NDArray[Any]:
        """What is served where the learner predicts this, among `known` classes."""

    @abstractmethod
    def as_given(self, served: NDArray[Any]) -> list[Any]: ...

    def count(self, served: Outcomes, y: NDArray[Any], new_class: bool) -> Outcomes:
        """Add a run of rounds to the counter, and return what the log and the report need of it."""
        return served

    @abstractmethod
    def record(self, served: Outcomes, y: NDArray[Any]) -> None:
        """Add a call's rounds to the report."""

    @abstractmethod
    def outcome_columns(self, served: Outcomes) -> dict[str, Column]:
        """What the log keeps of what was served."""

    def outcome_answers(self, served: Outcomes, y: NDArray[Any]) -> Answers:
        losses = {} if served.loss is None else {"loss": served.loss.tolist()}
        return {"prediction": self.as_given(served.prediction), **losses}

    def check(self, verb: str, call: Call) -> Plan:
        if verb == "predict":
            return self._check_predict(call)
        # Only the log and the deadline say when rounds were opened, and their waits are over.
        if call.ids and "opened_at" not in call.batch.columns:
            late = self.open.settled_by(call)
            if waiting := {row: one for row, one in late.items() if one.teaches_at_deadline}:
                return self._check_holding(call, waiting)
        return self._check_update(call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        if verb != "hold":
            return super().check_logged(verb, call)
        batch = call.batch
        self.targets(batch, call.limits)  # a fork may have other labels, or take no weights
        if not self.config.needs.weights:
            batch = Batch(batch.count, batch.columns | {"weight": [None] * batch.count})
        return Plan(partial(hold, self, batch, call.now))

    def learn_at_deadline(self, due: list[OpenPrediction], now: float) -> None:
        rows = [(one.opened_at, *(one.held or (one.default_label, None))) for one in due]
        batch = as_batch(("opened_at", "y", "weight"), rows)
        self.serve("update", Call(batch, [one.id for one in due], now, UNLIMITED, rows=False))

    def opened_by(self, opened: OpenPrediction) -> tuple[str, dict[str, Any]]:
        return "predict", {"x": opened.features()}

    def cost(self, verb: str, batch: Batch) -> float:
        seconds = super().cost(verb, batch)
        if "explain" not in batch.columns:
            return seconds
        more = batch.count * self.learner.predictions_per_explanation()
        return seconds + more * self.learner.seconds_per_round()

    def reply_values(self, verb: str, call: Call) -> int:
        values = super().reply_values(verb, call)
        if verb != "predict":
            return values
        explained = 4 * min(self.space.width, _MOST_EXPLAINED) * ("explain" in call.batch.columns)
        return values + call.batch.count * (2 * len(self.choices) + explained)

    def listed_open(self, opened: OpenPrediction) -> dict[str, Any]:
        served = None if opened.served is None else self.as_given(np.array([opened.served]))[0]
        return super().listed_open(opened) | {"prediction": served}

    def verify_predictions(self, rounds: list[OpenPrediction], limits: Limits) -> None:
        for start in range(0, len(rounds), _ROUNDS_AT_ONCE):
            some = rounds[start : start + _ROUNDS_AT_ONCE]
            xs = Batch(len(some), {"x": [opened.features() for opened in some]})
            encoded = self.space.encode(xs, "x", limits)
            require(not encoded.widths, "an open round has features that the model lacks")
            self.learner.check(encoded.rows)
            length = 8 * self.learner.ticket_length_of(encoded.rows.between(0, 1))
            for opened in some:
                # A ticket may date from a time of fewer classes.
                older = self.choices.growing and len(opened.ticket) < length
                released = len(opened.ticket) / 8 == self.learner.earlier_ticket_length
                fits = older or released or len(opened.ticket) == length
                require(fits, "an open round's ticket has the wrong length")
                if opened.default_label is not None:
                    self.targets(Batch(1, {"y": [opened.default_label]}), limits)
        if held := [opened for opened in rounds if opened.answered]:
            require(all(opened.teaches_at_deadline for opened in held), "a label is held idly")
            batch = as_batch(("y", "weight"), [opened.held or () for opened in held])
            self.targets(batch, limits)
            self._weights(batch)

    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        return "predict", {"x": x}

    @windowed_prediction
    def _check_predict(self, call: Call) -> Plan:
        batch, limits = call.batch, call.limits
        ids = self.open.ids_to_open(call)
        extend = ids is not None or not self.space.fixed
        encoded = self.space.encode(batch, "x", limits, extend=extend)
        if not call.accepted:
            self.learner.check(encoded.rows)
        explain = flags(batch, "explain")
        if explain and type(self.learner).explain is Supervised.explain:
            raise Invalid(f"{self.config.algorithm} has no score to explain; leave out explain.")
        replied = batch.count * len(self.choices)
        limits.enforce("max_batch_values", replied, "Scores in the reply", "Send smaller batches")
        if ids is None:
            self.pipeline.check_growth(encoded, limits)
            return Plan(partial(self._predict, encoded, explain))
        # As logged, where a list's 1 becomes 1.0, so that a replay opens the very same rounds.
        xs = [compact_json(cell(encoded.given, row)) for row in range(batch.count)]
        tickets = len(ids) * 8 * self.learner.ticket_length()
        self.open.check_room(len(ids), sum(map(len, (*ids, *xs))) + tickets, limits)
        self.pipeline.check_growth(encoded, limits)
        return Plan(partial(self._open, call.now, ids, xs, encoded, explain), encoded)

    def _predict(self, encoded: Encoded, explain: list[bool]) -> Answers:
        learner = self.learner
        if encoded.widths:
            # Nothing is stored, so an untrained twin of this width answers.
            learner = type(learner)(learner.params, learner.setup)
            learner.grow(Shape(encoded.width, len(self.choices), encoded.intercept))
        answers: Answers = {}
        for start, stop in self._pieces(encoded.rows.size):
            rows = self.pipeline.completed(encoded.rows.between(start, stop))
            self._answer(learner.predict(rows), answers)
            self._explain(learner, rows, explain[start:stop], answers)
        return answers | warnings_by_row(encoded.rows.size, encoded.warnings)

    def _open(
        self, now: float, ids: list[str], xs: list[bytes], encoded: Encoded, explain: list[bool]
    ) -> Answers:
        deadline, default = now + self.terms.wait_seconds, self.terms.default_label
        answers: Answers = {}
        for start, stop in self._pieces(len(ids), encoded.widths):
            self.pipeline.widen(encoded, start)
            rows = self.pipeline.completed(encoded.rows.between(start, stop))
            made = self.learner.issue(rows)
            for row, served in enumerate(self._answer(made, answers).tolist(), start):
                ticket = b"" if made.tickets is None else made.tickets[row - start].tobytes()
                opened = OpenPrediction(ids[row], now, deadline, xs[row], served, ticket, default)
                self.open.add(opened)
            self._explain(self.learner, rows, explain[start:stop], answers)
        self.log("predict", now, Batch(len(ids), {"id": ids, "x": encoded.given}))
        return answers | warnings_by_row(len(ids), encoded.warnings)

    def _pieces(self, count: int, cuts: Iterable[int] = ()) -> Iterator[tuple[int, int]]:
        """Split `count` rows at `cuts`, and so that the learner's working memory is bounded."""
        return pairwise([*sorted({0, *cuts, *self._piece_starts(count)}), count])

    def _piece_starts(self, count: int, new_classes: int = 0) -> range:
        return range(0, count, max(_SCORES_AT_ONCE // (len(self.choices) + new_classes + 1), 1))

    def _answer(self, made: Predictions, answers: Answers) -> NDArray[Any]:
        """Add some predictions to a reply's `answers`, and return what is served."""
        served = self.served(made.prediction, made.probabilities, len(self.choices))
        answers.setdefault("prediction", []).extend(self.as_given(served))
        for field in ("score", "scores", "probabilities", "interval"):
            if (values := getattr(made, field)) is not None:
                answers.setdefault(field, []).extend(_as_lists(values))
        return served

    def _explain(
        self, learner: Supervised[Any], rows: Rows, wanted: list[bool], answers: Answers
    ) -> None:
        if wanted:
            found = learner.explain(rows)
            answers.setdefault("explanation", []).extend(
                _explanation(found, rows, row, self.space) if found is not None and asked else None
                for row, asked in enumerate(wanted)
            )

    @windowed
    def _check_update(self, call: Call) -> Plan:
        late = self.open.settled_by(call) if call.ids else {}
        batch = self._with_stored_features(call, late) if call.ids else call.batch
        encoded = self.space.encode(batch, "x", call.limits)
        y = self.targets(batch, call.limits)
        counted = self._weights(batch)
        if not call.accepted:
            self.learner.check(encoded.rows)
        self.pipeline.check_growth(encoded, call.limits, len(y.new))
        return Plan(partial(self._update, _Update(call, encoded, y, counted, late)), encoded)

    def _check_holding(self, call: Call, waiting: dict[int, OpenPrediction]) -> Plan:
        """For an `update` that names rounds with a default label, given by row in `waiting`."""
        batch, y = call.batch, self.targets(call.batch, call.limits)
        self._weights(batch)
        xs, given = batch.cells("x"), list(zip(*map(batch.cells, ("y", "weight")), strict=True))
        for row, opened in () if call.accepted else waiting.items():
            if xs[row] is not None:
                self.check_same_features(opened, xs[row], row)
            if opened.held not in (None, given[row]):
                raise IdReused(f"The round {show(opened.id)} already holds another label.", row=row)
        # A new class is learned at once, while the limits on classes can still refuse it.
        held = {row: opened for row, opened in waiting.items() if row not in y.new}
        if not held:
            return self._check_update(call)
        served = Outcomes(np.array([opened.served for opened in held.values()]))
        holds = Holds(
            rounds=held,
            feedback={opened.id: given[row] for row, opened in held.items()},
            answers=self.outcome_answers(served, y.indices[list(held)]),
        )
        return learn_or_hold(self, call, holds, self._check_update)

    def _weights(self, batch: Batch) -> Floats | None:
        counted = weights(batch)
        if counted is not None and not self.config.needs.weights:
            raise Invalid(f"{self.config.algorithm} takes no weight.")
        return counted

    def _with_stored_features(self, call: Call, late: dict[int, OpenPrediction]) -> Batch:
        """The batch with each late round's x filled in from its opening."""
        batch = call.batch
        given = batch.columns.get("x", [None])
        if not late and not (isinstance(given, list) and None in given):
            return batch
        xs = list(batch.cells("x"))
        for row, round_id in enumerate(call.ids or ()):
            if row in late:
                if late[row].served is None:
                    raise Invalid(
                        f"The round {show(round_id)} was opened without x; settle it with "
                        f"{self.config.needs.vector_field}.",
                        row=row,
                    )
                if xs[row] is not None and not call.accepted:
                    self.check_same_features(late[row], xs[row], row)
                xs[row] = late[row].features()
            elif xs[row] is None and round_id is not None:
                raise unknown_round(round_id, "Send x too, to learn it as a whole round.", row)
        return Batch(batch.count, batch.columns | {"x": xs}, batch.single)

    def _update(self, update: _Update) -> Answers:
        call, encoded, y, counted, late = update
        count, alone = call.batch.count, (*late, *y.new)
        cuts: tuple[int, ...] = ()
        if count > 1:
            pieces = self._piece_starts(count, len(y.new))
            cuts = (*pieces, *encoded.widths, *alone, *(row + 1 for row in alone))
        runs = [
            self._learn(update, start, stop)
            for start, stop in self.learning_runs(count, call.now, cuts, call.counters)
        ]
        columns: dict[str, Column] = {"x": encoded.given, "y": call.batch.columns["y"]}
        if counted is not None:
            columns["weight"] = counted
        served = runs[0] if len(runs) == 1 else _joined(runs)
        self.record(served, y.indices)
        self.log_update(call, late, columns | self.outcome_columns(served))
        answers = self.outcome_answers(served, y.indices) if call.rows else {}
        return answers | warnings_by_row(count, encoded.warnings, y.warnings)

    def _learn(self, update: _Update, start: int, stop: int) -> Outcomes:
        """Learn one run of rounds, and return what was served for them."""
        _, encoded, y, counted, open_rounds = update
        late, known = open_rounds.get(start), len(self.choices)
        self.pipeline.widen(encoded, start)
        if start in y.new:
            self.choices.add(y.new[start])
            self.pipeline.reshape(self.learner.shape._replace(choices=known + 1))
        targets = y.indices[start:stop]
        rows = self.pipeline.completed(encoded.rows.between(start, stop), learn=True)
        ticket = None if late is None else np.frombuffer(late.ticket).copy()
        some = None if counted is None else counted[start:stop]
        made = self.learner.learn(Lesson(rows, targets, known, ticket, some))
        if late is None:
            served = self.served(made.prediction, made.probabilities, known)
        else:
            self.open.close(late)
            served = np.array([late.served], targets.dtype)
        if served is not made.prediction:
            made = made._replace(prediction=served)
        return self.count(made, targets, start in y.new)


def _explanation(found: Explanation, rows: Rows, row: int, space: FeatureSpace) -> dict[str, Any]:
    """One row's contributions other than 0, the largest first, under their features' names."""
    indptr, indices, values = found.contributions
    entries = slice(indptr[row], indptr[row + 1])
    order = np.argsort(-np.abs(values[entries]), kind="stable")
    parts = zip(indices[entries][order].tolist(), values[entries][order].tolist(), strict=True)
    present = set(rows.indices[rows.indptr[row] : rows.indptr[row + 1]].tolist())
    return {
        "base": float(found.base[row]),
        "contributions": [
            {"feature": space.title(column), "value": value}
            | ({"absent": True} if column not in present and space.is_flag(column) else {})
            for column, value in parts
            if value
        ],
        "approximate": found.approximate,
    }


def _joined(runs: list[Outcomes]) -> Outcomes:
    parts = zip(*runs, strict=True)
    joined: list[Any] = [None if part[0] is None else np.concatenate(part) for part in parts]
    return Outcomes(*joined)


def _as_lists(values: NDArray[Any]) -> list[Any]:
    """Long rows stay arrays: making and collecting millions of Python floats holds the GIL."""
    if values.size > 16 * len(values):
        return list(np.ascontiguousarray(values, float))
    return list(values.tolist())
