"""The part of a session that learns: its learner, the names of its columns, and its counter."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.features.erasing import Sought, Where
from regretless.features.space import Encoded, FeatureSpace
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import PerFeature, Shape, TopFeatures
from regretless.limits import Limits
from regretless.session.config import Config
from regretless.session.counter import Counter
from regretless.session.curve import Curve
from regretless.session.open_rounds import OpenRounds
from regretless.session.saved import STRICT, Count, Time


@dataclass(slots=True)
class Totals:
    __pydantic_config__ = STRICT

    rounds: Count = 0
    mistakes: Count = 0
    reward: float = 0.0
    expired: Count = 0
    cancelled: Count = 0
    learned_at: Time = 0.0


class CountedModel:
    """Keeps a learner in step with its features and its `choices`: its classes or arms."""

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary) -> None:
        self.config = config
        self.learner: Any = config.learner(config.params, config.setup)
        self.choices = choices
        self.space = FeatureSpace(config.features, config.needs, choices)
        self.open: OpenRounds[Any] = OpenRounds()
        self.totals = Totals()
        self.curve = Curve()
        self._footprint = 0
        self.check_size(self.shape(), limits)
        self.reshape(self.shape())

    @property
    def nbytes(self) -> int:
        """Roughly the memory held, which is also about the size of a snapshot."""
        model: int = self._footprint - self.learner.spare_bytes
        return model + self.space.nbytes + self.open.nbytes + self.curve.nbytes

    def counter(self) -> Counter:
        tally, totals, pending = self.learner.tally(), self.totals, len(self.open)
        return {
            "rounds": totals.rounds,
            "mistakes": None,
            "model_errors": tally.model_errors,
            "loss": tally.loss,
            "reward": None,
            "regret": tally.regret,
            "regret_kind": tally.regret_kind,
            "regret_against": tally.regret_against,
            "regret_interval": tally.regret_interval,
            "bound": tally.bound,
            "bound_on": tally.bound_on,
            "bound_status": tally.bound_status,
            "delay_penalty": tally.delay_penalty,
            "opened": totals.rounds + pending + totals.expired + totals.cancelled,
            "pending": pending,
            "expired": totals.expired,
            "cancelled": totals.cancelled,
        }

    def model(self) -> dict[str, Any]:
        """What has been learned, with each column under the name that users know it by."""
        document: dict[str, Any] = {}
        for key, value in self.learner.model().items():
            if isinstance(value, TopFeatures):
                titles = map(self.space.title, value.columns.tolist())
                value = dict(zip(titles, value.values.tolist(), strict=True))
            if not isinstance(value, PerFeature):
                document[key] = value
                continue
            document[key] = self.space.present(value.values)
            if self.space.intercept >= 0 and key.endswith("weights"):
                # It has no name, so among named weights it would have no place.
                intercept = value.values[..., self.space.intercept].tolist()
                document[key.removesuffix("weights") + "intercept"] = intercept
        return document | {"counter": self.counter()}

    def forget(self, where: Where) -> bool:
        """Take a value out of a state whose rounds cannot be replayed. True if anything changed.

        Whatever a session keeps under a value's name is forgotten here, or in an override. An
        erasure calls this on each snapshot before the first round that has the value, so it must
        not change what is learned from other rounds.
        """
        return self.space.erase(where)

    def forget_examples(self, where: Where, age: int) -> bool:
        """Drop the learner's copies of rounds if one may match. That does change what is learned.

        A copy has no names, so it matters only if it has a value as a number, or is still in
        the model `age` rounds later.
        """
        if not self.learner.examples_kept:
            return False
        as_number = list(map(self._holds_number, where.values))
        named = map(self.space.may_have_met, where.values)
        matches = all(map(max, as_number, named))
        if found := matches and (any(as_number) or age < self.learner.examples_kept):
            self.learner.forget_examples()
        return found

    def _holds_number(self, value: Sought) -> bool:
        if value.number is None or not self.space.reads_numbers(value.field):
            return False
        arrays = (array for array in self.learner.state().values() if array.dtype.kind == "f")
        with np.errstate(over="ignore"):
            return any(array.dtype.type(value.number) in array for array in arrays)

    def shape(self) -> Shape:
        return Shape(self.space.width, len(self.choices), self.space.intercept)

    def check_size(self, shape: Shape, limits: Limits, encoded: Encoded | None = None) -> None:
        names = self.space.nbytes + (encoded.nbytes if encoded else 0)
        nbytes = self.learner.footprint(shape) + names
        limits.enforce(
            "max_model_bytes",
            nbytes,
            f"Bytes of a {self.config.algorithm} model with {shape.width:,} features",
            self.space.way_out(encoded) if nbytes > limits.max_model_bytes else "",
        )

    def check_growth(self, encoded: Encoded, limits: Limits, new_classes: int = 0) -> None:
        """Refuse features and classes that would take the model over its limit."""
        if encoded.widths or new_classes:
            shape = Shape(encoded.width, len(self.choices) + new_classes, encoded.intercept)
            self.check_size(shape, limits, encoded)

    def adopt(self, encoded: Encoded | None) -> None:
        """Take in the names that some features bring. `widen` then gives them to the learner."""
        if encoded is not None and encoded.widths:
            self.space.adopt(encoded)

    def widen(self, encoded: Encoded, row: int) -> None:
        """Give the learner the columns that this row brings, and none that later rows do."""
        if row in encoded.widths:
            self.reshape(Shape(encoded.widths[row], self.learner.shape.choices, encoded.intercept))

    def reshape(self, shape: Shape) -> None:
        self.learner.grow(shape)
        self._footprint = self.learner.footprint(shape)

    def learning_runs(
        self,
        count: int,
        now: float,
        cuts: Collection[int] = (),
        counters: list[Counter] | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Split `count` rounds at `cuts` and at the curve's points, counting each run once done.

        With `counters`, every round is a run, and the counter after it is added there.
        """
        if counters is not None:
            cuts = range(count)
        totals, curve = self.totals, self.curve
        before = totals.rounds
        curve.make_room(before + count)
        marks = range(curve.stride - before % curve.stride, count, curve.stride)
        start = 0
        for stop in sorted({*marks, *cuts, count} - {0}) if count > 1 else (count,):
            yield start, stop
            totals.rounds, totals.learned_at, start = before + stop, now, stop
            if totals.rounds % curve.stride == 0:
                curve.add(now, self.counter())
            if counters is not None:
                counters.append(self.counter())
