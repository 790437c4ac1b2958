"""What every report has: its latest rounds, sums over the older ones, and a drift detector."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats
from regretless.reports.drift import DriftDetector

Arrays = dict[str, NDArray[Any]]
Saved = Mapping[str, NDArray[Any]]

_LARGEST = 1e250  # above any true sum, and low enough to be added to

DEFAULT_WINDOW = 1_000
MAX_WINDOW = 10_000
ENOUGH_ROUNDS = 100  # to warn that a model is no better than its baseline
_HARDLY_BETTER = 0.95  # of the baseline's error. Without a margin the warning would come and go

_BLOCK = 2_000
_CAPACITY = MAX_WINDOW + _BLOCK
_FIXED_BYTES = 1_500
_ROUNDS = ("counts", "latest.", "sums.")  # the saved arrays whose shapes depend on the rounds

Rounds = NDArray[np.void]
Document = dict[str, Any]
# What is kept of a round: each field's dtype, and its least and greatest possible value.
Fields = dict[str, tuple[type, float, float]]


def padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A copy of `array`, filled out to `shape` with zeros."""
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _added(first: Arrays, second: Arrays) -> Arrays:
    """The sums of the arrays of like name. Entries that one of them lacks count as 0."""
    result = dict(first)
    for name, array in second.items():
        other = first[name] if name in first else np.zeros_like(array)
        if other.shape != array.shape:
            shape = tuple(map(max, other.shape, array.shape))
            other, array = padded(other, shape), padded(array, shape)
        result[name] = other + array
    return result


def _take(
    saved: Saved,
    name: str,
    shape: tuple[int | None, ...],
    low: float = -_LARGEST,
    high: float = _LARGEST,
    dtype: DTypeLike = np.float64,
) -> NDArray[Any]:
    """A copy of one saved array. Raises `ValueError` unless it fits; None allows any length."""
    array = saved.get(name)
    if array is None:
        raise ValueError(f"the report lacks the array {name}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype != dtype:
        raise ValueError(f"the report's {name} does not fit")
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"the report's {name} holds an impossible value")
    return np.array(array, order="C")


def ratio(total: Any, count: Any) -> float | None:
    """A mean, or None where there is nothing to average."""
    return float(total) / float(count) if count > 0 else None


def dtype_of(fields: Fields) -> np.dtype[np.void]:
    return np.dtype([(name, field[0]) for name, field in fields.items()])


def verdict(error: float, baseline: float) -> str | None:
    """How an error compares with the baseline's, in words. None if it is clearly lower."""
    if error < _HARDLY_BETTER * baseline:
        return None
    return f"{'hardly' if error < baseline else 'no'} better than the baseline"


def _shortened(column: NDArray[Any]) -> NDArray[Any]:
    """A copy, of one value if all are the same, as they are where no probability is served."""
    column = column.copy()
    bits = column.view(f"u{column.itemsize}")
    return column[:1] if (bits == bits[:1]).all() else column


class Report(Stateful):
    """Metrics of what was served, over a session's life and over its latest rounds.

    Recording only appends to an array. When that is full its oldest block is folded into sums, so
    memory is bounded, and the sums have the same bits however the rounds were batched. Whatever
    else a report keeps, it declares in `layout` and `members`, as a learner does.

    rounds_before: the rounds that the session had learned when this report began.
    """

    fields: ClassVar[Fields]
    # The sums that `_sums` gives, each with its largest shape. None is the classes or arms.
    sums: ClassVar[dict[str, tuple[int | None, ...]]]
    centred_scores: ClassVar[bool] = False
    worsened: ClassVar[str]  # what an alarm means, such as "Errors rose"
    _dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        cls._dtype = dtype_of(cls.fields)

    def __init__(self, rounds_before: int = 0) -> None:
        super().__init__()
        self.rounds_before = rounds_before
        self._buffer: Rounds = np.zeros(0, self._dtype)
        self._held = 0
        self._folded = 0
        self._folded_sums: Arrays = {}
        self._folded_bytes = 0
        self.members["drift"] = self._drift = DriftDetector(self.centred_scores)
        self._scanned = 0  # how many of the held rounds the detector has seen
        self.grow(Shape())

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {}

    @property
    def rounds(self) -> int:
        return self._folded + self._held

    @property
    def nbytes(self) -> int:
        return _FIXED_BYTES + self._buffer.nbytes + self._folded_bytes

    def dump(self) -> Arrays:
        self._scan()
        held = self._latest(_CAPACITY)
        first, *others = self.fields  # the first stays whole, to give the number of rounds
        columns = {first: held[first].copy(), **{name: _shortened(held[name]) for name in others}}
        return {
            "counts": np.array([self.rounds_before, self._folded], np.int64),
            **{f"latest.{name}": column for name, column in columns.items()},
            **{f"sums.{name}": array for name, array in self._folded_sums.items()},
            **{name: array.copy() for name, array in self.state().items()},
        }

    def restore(self, saved: Saved, choices: int = 0) -> None:
        """Load what `dump` gave, for so many classes or arms. Raises `ValueError` if impossible."""
        self.rounds_before, self._folded = _take(saved, "counts", (2,), 0, 2**53, np.int64).tolist()
        length = None
        for name, (dtype, low, high) in self.fields.items():
            column = _take(saved, f"latest.{name}", (None,), low, high, dtype)
            if length is None:
                length = self._held = self._scanned = len(column)
                self._buffer = np.zeros(length, self._dtype)
            elif len(column) not in (1, length):
                raise ValueError(f"the report's latest.{name} does not fit")
            self._buffer[name] = column
        if self._held > _CAPACITY or (self._folded and self._held < MAX_WINDOW):
            raise ValueError("the report holds an impossible number of rounds")
        for name, shape in self.sums.items() if self._folded else ():
            array = self._folded_sums[name] = _take(saved, f"sums.{name}", (None,) * len(shape))
            if any(map(int.__gt__, array.shape, (most or choices for most in shape))):
                raise ValueError(f"the report's sums.{name} does not fit")
        self._measure_sums()
        self.grow(Shape(choices=choices))
        rest = {name: array for name, array in saved.items() if not name.startswith(_ROUNDS)}
        if any((np.abs(array) > _LARGEST).any() for array in rest.values()):
            raise ValueError("the report holds an impossible value")
        self.load(rest)

    @abstractmethod
    def _sums(self, rounds: Rounds) -> Arrays:
        """Sums over these rounds, from which their metrics follow."""

    @abstractmethod
    def _scores(self, rounds: Rounds) -> Floats:
        """How badly each round went, for the drift detector."""

    def _append(self, *values: Any) -> None:
        """Add one round, given as its fields."""
        if self._held == len(self._buffer):
            self._make_room(1)
        self._buffer[self._held] = values
        self._held += 1

    def _extend(self, first: NDArray[Any], *others: NDArray[Any] | float) -> None:
        """Add many rounds, given as a column for each field, or as the value that they all have."""
        start, count = 0, len(first)
        while start < count:
            if self._held == len(self._buffer):
                self._make_room(count - start)
            rows = self._buffer[self._held : self._held + count - start]
            stop = start + len(rows)
            for name, given in zip(self.fields, (first, *others), strict=True):
                rows[name] = given[start:stop] if isinstance(given, np.ndarray) else given
            self._held += stop - start
            start = stop

    def _make_room(self, wanted: int) -> None:
        held = self._held
        if held < _CAPACITY:
            larger = np.zeros(min(_CAPACITY, max(16, 2 * held, held + wanted)), self._dtype)
            larger[:held] = self._buffer
            self._buffer = larger
            return
        self._scan()
        self._fold(self._buffer[:_BLOCK])
        # As bytes, since numpy copies records field by field.
        memory = self._buffer.view(np.uint8).data
        memory[: MAX_WINDOW * self._dtype.itemsize] = memory[_BLOCK * self._dtype.itemsize :]
        self._folded += _BLOCK
        self._held = self._scanned = MAX_WINDOW

    def _fold(self, oldest: Rounds) -> None:
        self._folded_sums = _added(self._folded_sums, self._sums(oldest))
        self._measure_sums()

    def _measure_sums(self) -> None:
        self._folded_bytes = sum(array.nbytes for array in self._folded_sums.values())

    def _scan(self) -> None:
        """Bring the detector up to date. When that happens makes no difference to the result."""
        if self._scanned < self._held:
            scores = self._scores(self._buffer[self._scanned : self._held])
            self._drift.scan(scores, self.rounds_before + self._folded + self._scanned + 1)
            self._scanned = self._held

    def _latest(self, window: int) -> Rounds:
        return self._buffer[max(0, self._held - window) : self._held]

    def _lifetime_sums(self) -> Arrays:
        return _added(self._folded_sums, self._sums(self._latest(_CAPACITY)))

    def _document(self, lifetime: Document, recent: Document, warnings: list[str]) -> Document:
        self._scan()
        return {
            "since_round": self.rounds_before + 1,
            "lifetime": lifetime,
            "recent": recent,
            "drift": {"alarms": self._drift.alarms.tolist()},
            "warnings": [*self._drift_warnings(recent["rounds"]), *warnings],
        }

    def _quality(
        self, metric: str, value: float | None, baseline: float | None, warnings: list[str]
    ) -> Document:
        self._scan()
        rounds = min(DEFAULT_WINDOW, self._held)
        drifting = bool(self._drift_warnings(rounds))
        return {
            "rounds": rounds,
            "metric": metric,
            "value": value,
            "baseline": baseline,
            "drifting": drifting,
            "warnings": len(warnings) + drifting,
        }

    def _drift_warnings(self, window: int) -> list[str]:
        alarms = self._drift.alarms.tolist()
        if not alarms or alarms[-1] <= self.rounds_before + self.rounds - window:
            return []
        return [
            f"{self.worsened} shortly before round {alarms[-1]:,}, by more than chance explains. "
            "Check what changed in the inputs or the feedback around then."
        ]
