"""Explains any model by how its forecast changes when one feature takes another value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regretless.learners.auto.supervised.block import MISSING
from regretless.learners.auto.supervised.columns import SLOTS, DenseColumns
from regretless.learners.auto.supervised.examples import Examples
from regretless.learners.kinds import Explanation
from regretless.learners.texts import texts_of, with_texts
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix
from regretless.numerics.rows import Rows

_MOST_RARE = 256  # features of one row that have no dense column, since each costs a prediction
MOST_FEATURES = SLOTS + _MOST_RARE
_VALUES_AT_ONCE = 2**20
_SAMPLE = 128  # kept rows, which give the other values
_OFTEN = 1 / 3  # of them must have a feature for its absence to be explained
_LISTED, _PREDICTIONS = 20, 2048  # features that matter most, and predictions to find them by


class Effects(NamedTuple):
    """What one row's features do to its `scores`, of which there is one for each output.

    changes: by feature and output, the score less that at the feature's other value.
    rises: for each feature, 1 if the row's value is above the other, -1 if below, 0 if unknown.
    """

    scores: Floats
    features: Columns
    changes: Matrix
    rises: Floats


class Importances(NamedTuple):
    """The features that matter most, with their shares, and the output that each raises most as
    it grows. A share is negative where there is one output, and it falls."""

    features: Ints
    shares: Floats
    outputs: Ints


class Occlusion:
    """A feature's other value is the median of the kept values that differ from the row's own,
    and its change counts for the share that do. So a flag is flipped, however common it is.

    scores_of: for some rows, a score for each output.
    strength_of: for some features, the size of their linear weights.
    row_cost: how many numbers `scores_of` works with for a row, besides its features.
    """

    def __init__(
        self,
        examples: Examples,
        columns: DenseColumns,
        scores_of: Callable[[Rows], Matrix],
        strength_of: Callable[[Columns], Floats],
        row_cost: int,
    ) -> None:
        self._columns, self._row_cost = columns, row_cost
        self._scores_of, self._strength_of = scores_of, strength_of
        self._kept = examples.rows(examples.sample(_SAMPLE, examples.first_recent()))
        self._ascending = np.sort(columns.read(self._kept), axis=0)
        often = np.count_nonzero(self._ascending, axis=0) > _OFTEN * self._kept.size
        self._usual = (columns.occupants["feature"][often] - 1).astype(np.int32)

    def explain(self, rows: Rows) -> Explanation:
        """Takes apart each row's highest score."""
        bases, features, parts = [], [], []
        for row in range(rows.size):
            effects = self._effects(rows, row)
            output = effects.scores.argmax()
            features.append(effects.features)
            parts.append(effects.changes[:, output])
            bases.append(effects.scores[output] - parts[-1].sum())
        indptr = np.cumsum([0, *map(len, parts)])
        contributions = Rows(indptr, np.concatenate(features), np.concatenate(parts))
        return Explanation(np.array(bases), contributions, approximate=True)

    def importances(self) -> Importances:
        """Shares of the root mean square of the contributions, over some kept rows."""
        squares: dict[int, float] = {}
        pushes: dict[int, Floats] = {}
        predictions, rows = 0, self._kept.size
        for row in np.argsort(np.arange(rows) * 0.6180339887498949 % 1).tolist():  # of all ages
            scores, features, changes, rises = self._effects(self._kept, row)
            output = scores.argmax()
            # An unlikely class's log probability may move far, and to no effect.
            weights = np.exp(scores) if len(scores) > 1 else 1.0
            for feature, change, rise in zip(features.tolist(), changes, rises, strict=True):
                squares[feature] = squares.get(feature, 0.0) + change[output] ** 2
                pushes[feature] = pushes.get(feature, 0.0) + rise * change * weights
            if (predictions := predictions + len(features) + 1) >= _PREDICTIONS:
                break
        top = sorted(filter(squares.__getitem__, squares), key=lambda f: -squares[f])[:_LISTED]
        total = sum(square**0.5 for square in squares.values())
        signs = [
            -1 if pushes[feature].max() < 0 and len(pushes[feature]) == 1 else 1 for feature in top
        ]
        return Importances(
            features=np.array(top, np.int64),
            shares=np.array([squares[feature] ** 0.5 / total for feature in top]) * signs,
            outputs=np.array([pushes[feature].argmax() for feature in top], np.int64),
        )

    def _effects(self, rows: Rows, row: int) -> Effects:
        entries = slice(rows.indptr[row], rows.indptr[row + 1])
        absent = np.setdiff1d(self._usual, rows.indices[entries])
        indices = np.concatenate([rows.indices[entries], absent])
        values = np.concatenate([rows.values[entries], np.zeros(len(absent))])
        others, shares = self._other_values(indices, values)
        (varied,) = np.nonzero((shares > 0) & (indices != self._columns.shape.intercept))
        rare = varied[self._columns.places[indices[varied]] <= 0]
        if len(rare) > _MOST_RARE:
            strongest_first = np.argsort(-self._strength_of(indices[rare]), kind="stable")
            varied = np.setdiff1d(varied, rare[strongest_first[_MOST_RARE:]])
        scores = self._scores_of(rows.between(row, row + 1))[0]
        (text,) = texts_of(rows)[row : row + 1] or [None]
        changes = np.zeros((len(varied), len(scores)))
        step = max(_VALUES_AT_ONCE // (len(values) + self._row_cost), 1)
        for first in range(0, len(varied), step):
            some = varied[first : first + step]
            variants = np.tile(values, (len(some), 1))
            variants[np.arange(len(some)), some] = others[some]
            ends = np.arange(len(some) + 1) * len(values)
            texts = [text and text.without(column) for column in indices[some].tolist()]
            varying = Rows(ends, np.tile(indices, len(some)), variants.ravel())
            found = self._scores_of(with_texts(varying, texts))
            changes[first : first + step] = (scores - found) * shares[some, None]
        rises = np.nan_to_num(np.sign(values - others))
        return Effects(scores, indices[varied], changes, rises[varied])

    def _other_values(self, indices: Columns, values: Floats) -> tuple[Floats, Floats]:
        """Each entry's other value, and its share. A rare feature's is 0."""
        others, shares = np.zeros(len(values)), (values != 0) * 1.0
        (dense,) = np.nonzero(self._columns.places[indices] > 0)
        if len(self._ascending):
            kept = self._ascending[:, self._columns.places[indices[dense]]]
            differing = np.cumsum(
                (kept != MISSING) & (kept != values[dense].astype(np.float32)), axis=0
            )
            middle = (2 * differing >= differing[-1]).argmax(axis=0)
            others[dense], shares[dense] = (
                kept[middle, np.arange(len(dense))],
                differing[-1] / len(kept),
            )
        return others, shares
