"""The kept rounds as the learner saw them, on which an audit searches, and what a search finds."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.features.values import numbers
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import Label
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Columns, Floats, Ints, kernel
from regretless.numerics.rows import Rows, dot
from regretless.server.history.audit.losses import Array
from regretless.session.base import Session
from regretless.session.events import Event, learned, pieces

_ROUNDS_AT_ONCE = 4_096
_COST_OF_A_ROW = 4  # in values: a solver keeps several numbers for each


class Examples(NamedTuple):
    """Rounds to compare on.

    y: class indices or targets; NaN where the row is itself a gradient or experts' losses.
    weights: each round's, or None where all are 1.
    imputed: whether unknown values were replaced by their columns' means.
    """

    rows: Rows
    y: NDArray[Any]
    width: int
    weights: Floats | None = None
    imputed: bool = False

    @property
    def row_of_entries(self) -> Ints:
        return np.repeat(np.arange(self.rows.size), np.diff(self.rows.indptr))

    def scaled(self, divisors: Floats | float) -> "Examples":
        return self._replace(rows=self.rows._replace(values=self.rows.values / divisors))

    def dense(self, start: int, stop: int) -> NDArray[Any]:
        indptr = self.rows.indptr[start : stop + 1]
        block, entries = np.zeros((len(indptr) - 1, self.width)), slice(indptr[0], indptr[-1])
        rows = np.repeat(np.arange(len(block)), np.diff(indptr))
        block[rows, self.rows.indices[entries]] = self.rows.values[entries]
        return block

    def scores(self, weights: NDArray[Any]) -> NDArray[Any]:
        """For weights of the shape (vectors, width), scores of the shape (vectors, rounds)."""
        return np.array([_times(np.ascontiguousarray(vector), *self.rows) for vector in weights])

    def combined(self, amounts: NDArray[Any]) -> NDArray[Any]:
        """The transpose of `scores`: sums of the rows, each taken in the amount given."""
        return np.array([_sum(np.ascontiguousarray(a), self.width, *self.rows) for a in amounts])


class Collector:
    """Reads the events after `state`, whose feature space grows as it did at the time."""

    def __init__(self, state: Session, labels: Vocabulary, limits: Limits) -> None:
        self.rounds = 0
        self._space, self._labels, self._limits = state.space, labels, limits
        self._classifies = state.config.needs.labels != "none"
        self._told = state.config.needs.vector_field
        self._parts: list[tuple[NDArray[Any], ...]] = []
        self._recent: list[tuple[NDArray[Any], ...]] = []
        self._values = 0

    def visit(self, event: Event) -> None:
        field = self._told if self._told in event.batch.columns else "x"
        if field not in event.batch.columns:
            return
        for piece in pieces(event, _ROUNDS_AT_ONCE):
            batch = piece.batch
            encoded = self._space.encode(batch, str(field), UNLIMITED)
            if encoded.widths:
                self._space.adopt(encoded)
            if not learned(event):
                continue
            indptr, indices, values = encoded.rows
            entries = slice(indptr[0], indptr[-1])
            scores = max(_COST_OF_A_ROW, len(self._labels)) * batch.count
            self._values += int(indptr[-1] - indptr[0]) + scores
            self._limits.enforce("max_audit_values", self._values, "Values in the kept rounds")
            y: NDArray[Any]
            if field != "x":
                y = np.full(batch.count, np.nan)
            elif self._classifies:
                y = self._labels.classes(batch, UNLIMITED).indices
            else:
                y = numbers(batch, "y")
            weights = np.array([weight or 1.0 for weight in batch.cells("weight")], np.float64)
            self._recent.append(
                (np.diff(indptr), indices[entries].copy(), values[entries].copy(), y, weights)
            )
            self.rounds += batch.count
            if len(self._recent) == _ROUNDS_AT_ONCE:  # five arrays outweigh a small round
                self._parts.append(_joined(self._recent))
                self._recent = []

    def examples(self) -> Examples:
        lengths, indices, values, y, weights = _joined(self._parts + self._recent)
        self._parts, self._recent = [], []
        indptr = np.concatenate(([0], np.cumsum(lengths)))
        width, unknown = self._space.width, np.isnan(values)
        if imputed := bool(unknown.any()):
            sums = np.bincount(indices[~unknown], values[~unknown], width)
            known = len(y) - np.bincount(indices[unknown], minlength=width)  # absent is a known 0
            values[unknown] = (sums / np.maximum(known, 1))[indices[unknown]]
        rows = Rows(indptr, indices, values)
        return Examples(rows, y, width, None if (weights == 1).all() else weights, imputed)


def _joined(parts: list[tuple[NDArray[Any], ...]]) -> tuple[NDArray[Any], ...]:
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


@kernel
def _times(weights: Floats, indptr: Ints, indices: Columns, values: Floats) -> Floats:
    scores = np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        scores[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
    return scores


@kernel
def _sum(amounts: Floats, width: int, indptr: Ints, indices: Columns, values: Floats) -> Floats:
    total = np.zeros(width)
    for i in range(len(amounts)):
        if amounts[i] != 0:
            for k in range(indptr[i], indptr[i + 1]):
                total[indices[k]] += amounts[i] * values[k]
    return total


class Evidence(NamedTuple):
    """What the search for a comparator is given.

    state: the session just before the examples, but with the feature space of the last.
    """

    examples: Examples
    state: Session
    labels: list[Label]
    limits: Limits

    def check_room(self, vectors: int) -> None:
        weights = vectors * self.examples.width
        self.limits.enforce("max_audit_values", weights, "Weights in the comparator")

    def weights(self, weights: Array) -> dict[str, Any]:
        """As `/model` shows them: a vector, or a matrix with a row for each label."""
        space = self.state.space
        shown = {"weights": space.present(weights)}
        if space.intercept >= 0:
            shown["intercept"] = weights[..., space.intercept].tolist()
        return shown | ({"labels": self.labels} if weights.ndim > 1 else {})


class Finding(NamedTuple):
    """The comparator's `loss`, in the units of the counter's key `measure`.

    floor: no comparator of its class has a lower loss.
    bound: on the model errors, where the audit proves one of its own.
    penalty: the part of `loss` that only the comparator pays, if any is.
    """

    measure: Literal["loss", "mistakes"]
    comparator: dict[str, Any]
    loss: float
    floor: float
    explanation: str
    bound: float | None = None
    penalty: float | None = None
