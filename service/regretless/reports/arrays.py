"""Named arrays: adding those of unequal size, and reading saved ones, which may be forged."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Arrays = dict[str, NDArray[Any]]
Saved = Mapping[str, NDArray[Any]]

_LARGEST = 1e250  # above any true sum, and low enough to be added to


def padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A copy of `array`, filled out to `shape` with zeros."""
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def added(first: Arrays, second: Arrays) -> Arrays:
    """The sums of the arrays of like name. Entries that one of them lacks count as 0."""
    result = dict(first)
    for name, array in second.items():
        other = first[name] if name in first else np.zeros_like(array)
        if other.shape != array.shape:
            shape = tuple(map(max, other.shape, array.shape))
            other, array = padded(other, shape), padded(array, shape)
        result[name] = other + array
    return result


def take(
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
