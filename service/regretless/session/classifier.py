"""Sessions that predict a class."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, InvalidConfig, UnknownLabel, show, show_all
from regretless.features.batch import Batch, Column
from regretless.features.reading import Reading
from regretless.features.vocabulary import Classes, Vocabulary
from regretless.fields import Verb
from regretless.learners.base import Label
from regretless.learners.kinds import Outcomes
from regretless.limits import Limits
from regretless.reports.base import Report
from regretless.reports.classifier import ClassifierReport, Serving, narrowed
from regretless.session.base import Outline
from regretless.session.call import Answers
from regretless.session.config import Config, distinct
from regretless.session.counter import Counter
from regretless.session.saved import require
from regretless.session.supervised import OpenPrediction, SupervisedSession
from regretless.session.terms import SessionPatch, Terms


class ClassifierSession(SupervisedSession):
    kind = "classifier"
    measure = "mistakes"

    def __init__(self, config: Config, limits: Limits) -> None:
        declared = config.setup.labels
        self.labels = Vocabulary(declared or (), growing=declared is None)
        super().__init__(config, limits, self.labels)

    def counter(self) -> Counter:
        counter = super().counter()
        counter["mistakes"] = self.totals.mistakes
        return counter

    def targets(self, batch: Batch, limits: Limits) -> Classes:
        return self.labels.classes(batch, limits)

    def served(self, prediction: NDArray[Any], probabilities: Any, known: int) -> NDArray[Any]:
        if self.terms.threshold is None or known != 2:
            return prediction
        return np.asarray(probabilities[:, 1] >= self.terms.threshold, np.int64)

    def as_given(self, served: NDArray[Any]) -> list[Any]:
        labels = self.labels.values
        return [labels[index] if index >= 0 else None for index in served.tolist()]

    def count(self, served: Outcomes, y: NDArray[Any], new_class: bool) -> Outcomes:
        made = served.prediction
        wrong = made.item() != y.item() if len(y) == 1 else int(np.count_nonzero(made != y))
        self.totals.mistakes += wrong
        if served.probabilities is None:
            return served
        return Outcomes(made, served.loss, narrowed(y, made, served.probabilities, new_class))

    def record(self, served: Outcomes, y: NDArray[Any]) -> None:
        self.reporter.record(y, served.prediction, served.probabilities)

    def new_reporter(self, rounds_before: int) -> Report:
        return ClassifierReport(rounds_before)

    def report_options(self) -> dict[str, Any]:
        serving = Serving(
            has_threshold=self.terms.threshold is not None,
            has_default_label=self.terms.default_label is not None,
            unanswered=len(self.open) + self.totals.expired,
            has_late_labels=bool(self.delays.lifetime()),
        )
        return {"labels": self.labels.values, "serving": serving}

    def outcome_columns(self, served: Outcomes) -> dict[str, Column]:
        chances = None if served.probabilities is None else served.probabilities[:, -1]
        columns = {"loss": served.loss, "probability": chances}
        known = {field: column for field, column in columns.items() if column is not None}
        return {"prediction": served.prediction.astype(np.int32), **known}

    def outcome_answers(self, served: Outcomes, y: NDArray[Any]) -> Answers:
        return super().outcome_answers(served, y) | {"mistake": (served.prediction != y).tolist()}

    def shared_reply(self, verb: str, answers: Answers) -> dict[str, Any]:
        if verb != "predict":
            return {}
        # A repeated reply's scores may date from a time of fewer classes.
        scores = [row for row in answers.get("scores", ()) if row is not None]
        return {"labels": self.labels.values[: max(map(len, scores)) if scores else None]}

    def patch(self, patch: SessionPatch, now: float, limits: Limits) -> None:
        terms = self.terms.patched(patch)
        new = self.labels.lacking(distinct(tuple(patch.labels or ()), "labels", limits))
        if new and self.config.needs.labels != "open":
            raise InvalidConfig(
                f"This {self.config.algorithm} cannot take more labels. Fork it with replace, as "
                "logistic or auto_classifier."
            )
        if new and terms.threshold is not None and len(self.labels) + len(new) != 2:
            raise InvalidConfig("threshold needs exactly two classes; send it as null with labels.")
        self._check_terms(terms, Vocabulary(self.labels.values + new, growing=self.labels.growing))
        self.add_labels(new, now, limits)
        self.set_terms(terms, now)

    def add_labels(self, labels: list[Label], now: float, limits: Limits) -> None:
        if self.config.needs.labels == "open" and (new := self.labels.lacking(labels)):
            shape = self.learner.shape._replace(choices=len(self.labels) + len(new))
            limits.enforce("max_classes", shape.choices, "Classes")
            self.pipeline.check_size(shape, limits)
            for label in new:
                self.labels.add(label)
            self.pipeline.reshape(shape)
            self.log("labels", now, Batch(1, {"add": [new]}))

    def inherit(self, source: Any, limits: Limits) -> None:
        if isinstance(source, ClassifierSession):
            self.add_labels(source._added_labels(), source.totals.learned_at, limits)
        super().inherit(source, limits)

    def check_terms(self, terms: Terms) -> None:
        self._check_terms(terms, self.labels)

    def _check_terms(self, terms: Terms, labels: Vocabulary) -> None:
        if terms.default_label is not None:
            try:
                labels.classes(Batch(1, {"y": [terms.default_label]}), Limits())
            except UnknownLabel:
                raise InvalidConfig(
                    f"feedback.default_label: {show(terms.default_label)} is not one of the "
                    f"labels, which are {show_all(labels.values)}."
                ) from None
            except Invalid as problem:
                raise InvalidConfig(f"feedback.default_label: {problem}") from None
        if terms.threshold is not None and self.config.needs.probabilities:
            if len(labels) != 2 and terms.threshold != self._threshold_in_force():
                raise InvalidConfig(
                    f"threshold needs exactly two classes, and this session has {len(labels)}."
                    " Declare labels as [negative, positive] when creating it."
                )
            terms = replace(terms, threshold=None)
        super().check_terms(replace(terms, default_label=None))

    def set_terms(self, terms: Terms, now: float) -> None:
        if terms.threshold != self.terms.threshold:
            self.reporter.change_threshold(terms.threshold)
        super().set_terms(terms, now)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"labels": list(self.labels.values)}

    def model(self) -> dict[str, Any]:
        return {"labels": list(self.labels.values)} | super().model()

    def reading(self, verb: Verb, limits: Limits) -> Reading:
        reading, labels = super().reading(verb, limits), self.labels
        return replace(reading, labels=labels.values, open_labels=labels.growing)

    def outline(self) -> Outline:
        return super().outline()._replace(labels=Vocabulary(self.labels.values))

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        more = ["probability"] * config.needs.probabilities + ["weight"] * config.needs.weights
        return ["x", "y", "prediction", "mistake", "loss", *more]

    @classmethod
    def listed(cls, config: Config, outline: Outline, batch: Batch) -> Answers:
        columns = super().listed(config, outline, batch)
        labels = [*outline.labels.values, None]  # so that -1, no prediction, is null
        truths = [outline.labels.label(y, "y", row) for row, y in enumerate(columns["y"])]
        served = columns["prediction"]
        if "probability" in columns:
            pairs = zip(served, columns["probability"], strict=True)
            columns["probability"] = [None if index < 0 else chance for index, chance in pairs]
        return columns | {
            "y": [labels[index] for index in truths],
            "prediction": [labels[index] for index in served],
            "mistake": [a != b for a, b in zip(served, truths, strict=True)],
        }

    def verify(self, limits: Limits) -> None:
        limits.enforce("max_classes", len(self.labels), "Classes")
        self.check_terms(self.terms)
        for opened in self.open:
            known = type(opened.served) is int and -1 <= opened.served < len(self.labels)
            require(known, "an unknown class")
        self.verify_predictions(list(self.open), limits)

    def sample_feedback(self, opened: OpenPrediction, x: Any, magnitude: float) -> dict[str, Any]:
        return {"y": (self.labels.values or [0])[-(magnitude < 0)]}

    def _threshold_in_force(self) -> float | None:
        """One that was set while there were two classes stays, unused, once a third appears."""
        has_grown = self.totals.rounds if self.labels.growing else self._added_labels()
        return self.terms.threshold if has_grown else None

    def _added_labels(self) -> list[Label]:
        declared = self.config.setup.labels
        return [] if declared is None else self.labels.values[len(declared) :]

    def _copies(self, verb: str, batch: Batch) -> bool:
        y = batch.columns.get("y")
        if not self.labels.growing or y is None:
            return False
        return not isinstance(y, list) or None in map(self.labels.find, y)

    def _applicable(self, terms: Terms) -> Terms:
        default = terms.default_label
        if self.labels.find(default) is None and not self.labels.growing:
            default = None
        threshold = terms.threshold if self.config.needs.probabilities else None
        default = None if isinstance(default, float) else default
        return replace(terms, default_label=default, threshold=threshold)
