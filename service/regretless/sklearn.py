"""The two default learners as scikit-learn estimators.

A frame keeps its column names, strings and missing values, so it needs no encoder or imputer. Rows
are learned once each, in order. The fitted `model_` is a `Model`, whose `export` a server imports.
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from regretless.model import Model
from regretless_client._batching import BATCH_ROWS
from regretless_client._frames import is_frame, labels_of, rows_of


class _Estimator(BaseEstimator):  # type: ignore[misc]
    _algorithm: ClassVar[str]

    def __init__(
        self,
        *,
        params: Mapping[str, Any] | None = None,
        features: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.params = params
        self.features = features
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _start(self, labels: list[Any] | None = None) -> None:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        self.model_ = Model(
            algorithm=self._algorithm,
            params=self.params,
            features=self.features,
            labels=labels,
            seed=int(seed),
        )

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """X as a `Model` takes it: named columns, which may have missing values, unless sparse."""
        if reset:
            self._by_position = issparse(X)
        by_name = is_frame(X) and all(isinstance(label, str) for label in labels_of(X))
        if by_name and not self._by_position and (reset or hasattr(self, "feature_names_in_")):
            if not len(X):
                raise ValueError("X has no rows; at least 1 sample is required.")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite=self._by_position or "allow-nan",
        )
        if self._by_position:
            return X
        X = X.toarray() if issparse(X) else X
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        return pa.table(dict(zip(names, X.T.astype(float), strict=True)))

    def _targets(self, rows: Any, y: Any, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        targets: NDArray[Any] = column_or_1d(
            check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True
        )
        check_consistent_length(np.empty(rows.shape[0]), targets)
        return targets

    def _learn(self, rows: Any, targets: NDArray[Any], sample_weight: Any) -> None:
        if sample_weight is None:
            self.model_.learn(rows, targets)
            return
        weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        if weights.shape != targets.shape or weights.min() < 0 or not weights.any():
            raise ValueError(
                "sample_weight needs one weight for each row, none negative and not all zero."
            )
        # A round's weight is above 0, so rows without any are left out.
        kept = np.flatnonzero(weights)
        rows = rows.take(kept) if hasattr(rows, "take") else rows[kept]
        self.model_.learn(rows, targets[kept], weight=weights[kept].astype(float).tolist())

    def _predictions(self, X: Any) -> Iterator[Any]:
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        step = max(
            1, min(BATCH_ROWS, 2**21 // max(rows.shape[1], len(getattr(self, "classes_", ()))))
        )
        for start in range(0, rows.shape[0], step):
            stop = start + step
            yield self.model_.predict_batch(
                rows[start:stop] if self._by_position else rows_of(rows, start, stop)
            )


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`auto_classifier`. `params` and `features` are a session's; `random_state` is its seed."""

    _algorithm = "auto_classifier"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from each row."""
        self.__dict__.pop("model_", None)
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call needs `classes` if its `y` lacks some."""
        first = not hasattr(self, "model_")
        rows = self._rows(X, reset=first)
        y = self._targets(rows, y, dtype=None)
        check_classification_targets(y)
        if first:
            self.classes_ = np.unique(y if classes is None else classes)
            if len(self.classes_) < 2:
                raise ValueError("y has only one class; pass them all to partial_fit as classes.")
            self._start(_labels(self.classes_).tolist())
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(
                f"y has the class {unknown.tolist()[0]!r}, which the first call did not give."
            )
        self._learn(rows, _labels(y), sample_weight)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A probability for each of `classes_`."""
        return np.concatenate([reply.probabilities for reply in self._predictions(X)])

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        classes: NDArray[Any] = self.classes_[best]
        return classes


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`auto_regressor`. `params` and `features` are a session's; `random_state` is its seed."""

    _algorithm = "auto_regressor"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from each row."""
        self.__dict__.pop("model_", None)
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows."""
        first = not hasattr(self, "model_")
        rows = self._rows(X, reset=first)
        y = self._targets(rows, y, dtype=float)
        if first:
            self._start()
        self._learn(rows, y, sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The expected target."""
        return np.concatenate([reply.prediction for reply in self._predictions(X)])


def _labels(classes: NDArray[Any]) -> NDArray[Any]:
    """A session's labels are never floats, and scikit-learn allows only whole ones."""
    return classes.astype(np.int64) if classes.dtype.kind == "f" else classes
