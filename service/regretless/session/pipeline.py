"""A session's model: the feature space and the learner that it feeds, kept in step."""

from typing import Any

import numpy as np

from regretless.features.erasing import Sought, Where
from regretless.features.measurements import Measurements
from regretless.features.space import Encoded, FeatureSpace
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import PerFeature, Shape, TopFeatures
from regretless.learners.texts import texts_of, with_texts
from regretless.limits import Limits
from regretless.numerics.rows import Rows
from regretless.session.config import Config


class Pipeline:
    """`choices` are the classes or the arms. Together with the features they shape the learner."""

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary) -> None:
        self.algorithm = config.algorithm
        self.learner: Any = config.learner(config.params, config.setup)
        self.choices = choices
        self.space = FeatureSpace(config.features, config.needs, choices)
        if self.space.reads_nulls:  # as a member, it grows and is saved with the learner
            self.learner.members["measurements"] = Measurements()
        self._footprint = 0
        self.check_size(self.shape(), limits)
        self.reshape(self.shape())

    @property
    def nbytes(self) -> int:
        return int(self.most_bytes - self.learner.spare_bytes)

    @property
    def most_bytes(self) -> int:
        """What it can come to hold at its present shape. Limits apply to this."""
        return self._footprint + self.space.nbytes

    def shape(self) -> Shape:
        return Shape(self.space.width, len(self.choices), self.space.intercept)

    def check_size(self, shape: Shape, limits: Limits, encoded: Encoded | None = None) -> None:
        names = self.space.nbytes + (encoded.nbytes if encoded else 0)
        nbytes = self.learner.footprint(shape) + names
        limits.enforce(
            "max_model_bytes",
            nbytes,
            f"Bytes of a {self.algorithm} model with {shape.width:,} features",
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

    def completed(self, rows: Rows, *, learn: bool = False) -> Rows:
        """The rows for the learner, in which a measurement that was left out is unknown."""
        if not self.space.reads_nulls or self.space.dictionary is None:
            return rows
        measurements: Measurements = self.learner.members["measurements"]
        return with_texts(measurements.completed(rows, learn=learn), texts_of(rows))

    def document(self) -> dict[str, Any]:
        """What has been learned, with each column under the name that users know it by."""
        document: dict[str, Any] = {}
        for key, value in self.learner.model().items():
            if isinstance(value, TopFeatures):
                titles = map(self.space.title, value.columns.tolist())
                listed = value.values.tolist()
                if value.values.dtype.kind == "i":
                    listed = [self.choices.values[choice] for choice in listed]
                value = dict(zip(titles, listed, strict=True))
            if not isinstance(value, PerFeature):
                document[key] = value
                continue
            document[key] = self.space.present(value.values)
            if self.space.intercept >= 0 and key.endswith("weights"):
                # It has no name, so among named weights it would have no place.
                intercept = value.values[..., self.space.intercept].tolist()
                document[key.removesuffix("weights") + "intercept"] = intercept
        return document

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
