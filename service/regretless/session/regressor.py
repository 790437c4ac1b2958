"""Sessions that predict a number."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidConfig
from regretless.features.batch import Batch, Column
from regretless.features.values import describe, is_number, numbers
from regretless.features.vocabulary import Classes
from regretless.learners.base import Kind
from regretless.learners.kinds import Outcomes
from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.numerics.rows import Rows
from regretless.reports.base import Report
from regretless.reports.optimiser import OptimiserReport
from regretless.reports.regressor import RegressorReport
from regretless.session.call import Call, Plan
from regretless.session.config import Config
from regretless.session.optimiser import OptimiserSession
from regretless.session.saved import Saved, require
from regretless.session.supervised import OpenPrediction, SupervisedSession
from regretless.session.terms import Terms

_LARGEST_PREDICTION = 1e150 / MAX_MAGNITUDE


class RegressorSession(SupervisedSession):
    kind: ClassVar[Kind] = "regressor"
    measure = "squared_error"

    def targets(self, batch: Batch, limits: Limits) -> Classes:
        return Classes(cast(Any, numbers(batch, "y")), {})

    def served(self, prediction: NDArray[Any], probabilities: Any, known: int) -> NDArray[Any]:
        return prediction

    def as_given(self, served: NDArray[Any]) -> list[Any]:
        return list(served.tolist())

    def record(self, served: Outcomes, y: NDArray[Any]) -> None:
        self.reporter_of(RegressorReport).record(y, served.prediction, served.covered)

    def new_reporter(self, rounds_before: int) -> Report:
        return RegressorReport(rounds_before)

    def outcome_columns(self, served: Outcomes) -> dict[str, Column]:
        losses = {} if served.loss is None else {"loss": served.loss}
        return {"prediction": served.prediction, **losses}

    def check_terms(self, terms: Terms) -> None:
        if terms.default_label is not None and not is_number(terms.default_label):
            raise InvalidConfig(
                f"feedback.default_label must be a number, not {describe(terms.default_label)}."
            )
        super().check_terms(replace(terms, default_label=None))

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        return ["x", "y", "prediction", "loss", *["weight"] * config.needs.weights]

    def verify(self, limits: Limits) -> None:
        self.verify_regressor(list(self.open), limits)

    def verify_regressor(self, rounds: list[OpenPrediction], limits: Limits) -> None:
        self.check_terms(self.terms)
        width = self.learner.shape.width
        ones = Rows(np.array([0, width]), np.arange(width, dtype=np.int32), np.ones(width))
        (made,) = self.learner.predict(ones).prediction
        require(abs(made) < _LARGEST_PREDICTION, "a prediction's loss might not be finite")
        require(all(opened.served is not None for opened in rounds), "nothing was served")
        self.verify_predictions(rounds, limits)

    def sample_feedback(self, opened: OpenPrediction, x: Any, magnitude: float) -> dict[str, Any]:
        return {"y": magnitude}

    def _applicable(self, terms: Terms) -> Terms:
        default = terms.default_label if is_number(terms.default_label) else None
        return replace(terms, default_label=default, threshold=None)


class ForecastersSession(RegressorSession, OptimiserSession):
    """Experts whose rounds bring either their forecasts and the truth, or just their losses."""

    kind: ClassVar[Kind] = "regressor"

    def check(self, verb: str, call: Call) -> Plan:
        plays = not _has(call.batch, "x") if verb == "predict" else _has(call.batch, self.told)
        return (OptimiserSession if plays else RegressorSession).check(self, verb, call)

    def opened_by(self, opened: OpenPrediction) -> tuple[str, dict[str, Any]]:
        return (OptimiserSession if opened.served is None else RegressorSession).opened_by(
            self, opened
        )

    def saved_reporter(self, saved: Saved) -> Report:
        told_losses = "report.latest.loss" in saved.arrays
        return (OptimiserReport if told_losses else RegressorReport)(self.totals.rounds)

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        return ["x", "losses", "y", "prediction", "loss"]

    def verify(self, limits: Limits) -> None:
        for opened in self.open:
            if opened.served is None:
                self.verify_point(opened)
        self.verify_regressor([one for one in self.open if one.served is not None], limits)

    def sample_feedback(self, opened: OpenPrediction, x: Any, magnitude: float) -> dict[str, Any]:
        return {self.told: x} if opened.served is None else {"y": magnitude}


def _has(batch: Batch, field: str) -> bool:
    column = batch.columns.get(field, [])
    return not isinstance(column, list) or any(value is not None for value in column)
