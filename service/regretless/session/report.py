"""A session's report: its running metrics, and warnings about its features and limits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import orjson

from regretless.errors import Invalid
from regretless.features.vocabulary import Vocabulary
from regretless.limits import Limits
from regretless.reports.base import Document, Report
from regretless.session.config import Config
from regretless.session.model import CountedModel
from regretless.session.saved import Saved, require

_R = TypeVar("_R", bound=Report)

_NEAR = 0.8  # of a limit
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 250  # between two refreshes of the quality


class ReportedModel(CountedModel, ABC):
    """Each kind of session chooses its `reporter`, and records in it every round that it learns."""

    reporter: Any

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary) -> None:
        super().__init__(config, limits, choices)
        self.reporter = self.new_reporter(0)
        self._quality: bytes | None = None
        self._quality_due = _FEWEST_ROUNDS

    @abstractmethod
    def new_reporter(self, rounds_before: int) -> Report: ...

    def report_options(self) -> dict[str, Any]:
        """What this kind's `Report.document` and `Report.quality` need to know of the session."""
        return {}

    @property
    def nbytes(self) -> int:
        return int(super().nbytes + self.reporter.nbytes)

    def report(self, window: int, threshold: float | None, limits: Limits) -> Document:
        options = self.report_options()
        if threshold is not None:
            if not self.config.needs.probabilities:
                raise Invalid(
                    "threshold is for a classifier that gives probabilities, such as "
                    "auto_classifier or logistic; leave it out."
                )
            options["threshold"] = threshold
        document: Document = self.reporter.document(window=window, **options)
        document["warnings"] += [*self._feature_warnings(), *self._limit_warnings(limits)]
        return document | {"counter": self.counter()}

    def quality(self) -> bytes | None:
        """The report in brief, as JSON. Every write stores it, so it is only seldom refreshed."""
        ended = self.totals.rounds + self.totals.expired + self.totals.cancelled
        if ended >= self._quality_due:
            quality = self.reporter.quality(**self.report_options())
            quality["warnings"] += len(self._feature_warnings())
            self._quality = bytes(memoryview(orjson.dumps(quality)))  # orjson's has spare room
            self._quality_due = ended + max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, ended // 4))
        return self._quality

    def reporter_of(self, kind: type[_R]) -> _R:
        """The reporter, begun afresh if need be: experts' rounds may be of either of two kinds."""
        if not isinstance(self.reporter, kind):
            self.reporter = kind(self.reporter.rounds_before + self.reporter.rounds)
        return cast(_R, self.reporter)

    def saved_reporter(self, saved: Saved) -> Report:
        """An empty reporter of the kind that was saved."""
        return self.new_reporter(self.totals.rounds)

    def restore_report(self, saved: Saved) -> None:
        """A state saved before there were reports begins one at its next round."""
        self.reporter = self.saved_reporter(saved)
        if arrays := saved.take_arrays("report"):
            self.reporter.restore(arrays, len(self.choices))
        covered = self.reporter.rounds_before + self.reporter.rounds
        require(covered == self.totals.rounds, "the report's rounds are not the session's")

    def _feature_warnings(self) -> list[str]:
        return self.space.warnings(self.totals.rounds + len(self.open))

    def _limit_warnings(self, limits: Limits) -> Iterator[str]:
        settle = "Settle or cancel some, shorten feedback.wait_seconds"
        shrink = "Fork the session with features.hash_after or features.ignore"
        usage = [
            ("max_open_rounds", len(self.open), "open rounds", settle),
            ("max_open_bytes", self.open.nbytes, "bytes of open rounds", settle),
        ]
        if self.space.dictionary is not None:  # or the features cannot grow
            model = self._footprint + self.space.nbytes
            usage.append(("max_features", self.space.width, "features", shrink))
            usage.append(("max_model_bytes", model, "bytes of model", shrink))
        if self.config.arms is not None:
            usage.append(("max_arms", len(self.choices), "arms", "Start a new session"))
        elif self.choices.growing:
            usage.append(("max_classes", len(self.choices), "classes", "Merge rare labels"))
        for limit, amount, noun, remedy in usage:
            if amount >= _NEAR * (allowed := getattr(limits, limit)):
                yield (
                    f"The session has {amount:,} {noun}, near the limit of {allowed:,}. {remedy}, "
                    f"or raise REGRETLESS_{limit.upper()}."
                )
