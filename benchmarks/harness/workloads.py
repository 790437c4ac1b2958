"""Seeded examples. One label in ten is drawn wrong, so that learners never stop learning."""

from typing import Any, NamedTuple

import numpy as np
import orjson
from scipy import sparse

from tests.support.needs import ROOT

MNIST = ROOT.parent / "shared" / "data" / "mnist_3v5.npz"
# Single calls cycle through this many examples: too many to learn by heart in one run.
DISTINCT_CALLS = 5000
_NOISE = 0.1
_NON_ZEROS = 30


class Examples(NamedTuple):
    x: Any
    y: np.ndarray

    @property
    def dimension(self):
        return self.x.shape[1]

    def head(self, rows):
        return Examples(self.x[:rows], self.y[:rows])

    def non_zeros(self):
        """Each row as a dict from position to value."""
        matrix = sparse.csr_array(self.x)
        indices, values, ends = (a.tolist() for a in (matrix.indices, matrix.data, matrix.indptr))
        spans = map(slice, ends, ends[1:])
        return [dict(zip(indices[span], values[span], strict=True)) for span in spans]

    def calls(self, *, named=False, fields=("x", "y")):
        """The JSON bodies of single calls."""
        few = self.head(DISTINCT_CALLS)
        xs = few.non_zeros() if sparse.issparse(few.x) else few.x.tolist()
        if named:
            xs = [{f"feature_{i}": value for i, value in enumerate(x)} for x in xs]
        rounds = ({"x": x, "y": y} for x, y in zip(xs, few.y.tolist(), strict=True))
        return [
            orjson.dumps({field: given[field] for field in fields}, option=orjson.OPT_NON_STR_KEYS)
            for given in rounds
        ]


def dense(dimension, rows=DISTINCT_CALLS, classes=2):
    rng = np.random.default_rng(1)
    return _labelled(rng.standard_normal((rows, dimension)).round(4), classes, rng)


def sparse_rows(dimension, rows, classes=2):
    """Thirty non-zeros a row, one from each thirtieth of the features."""
    rng = np.random.default_rng(2)
    band = dimension // _NON_ZEROS
    indices = rng.integers(band, size=(rows, _NON_ZEROS)) + band * np.arange(_NON_ZEROS)
    values = rng.standard_normal(indices.size).round(4)
    ends = np.arange(0, indices.size + 1, _NON_ZEROS, dtype=np.int32)
    x = sparse.csr_array((values, indices.ravel().astype(np.int32), ends), (rows, dimension))
    return _labelled(x, classes, rng)


def mnist():
    with np.load(MNIST) as arrays:
        images, digits = arrays["x_train"], arrays["y_train"]
    return Examples(images.reshape(len(images), -1), np.where(digits == 3, 1, -1))


def _labelled(x, classes, rng):
    """Two classes are -1 and 1; more are numbered from 0."""
    y = (x @ rng.standard_normal((x.shape[1], classes))).argmax(axis=1)
    wrong = rng.random(len(y)) < _NOISE
    y = (y + wrong * rng.integers(1, classes, len(y))) % classes
    return Examples(x, 2 * y - 1 if classes == 2 else y)
