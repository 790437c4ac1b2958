"""State as named arrays, which one piece of code can grow, measure, save and check."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Shape(NamedTuple):
    """Columns, classes or arms, and which column holds the constant 1 (-1 for none)."""

    width: int = 0
    choices: int = 0
    intercept: int = -1


class Slot(NamedTuple):
    """One array of a learner's state. New entries start at `fill`.

    grows: the array starts with no rows, and `Learner.extend` adds them, up to `shape[0]`.
    optional: it is newer than the algorithm, so a saved state may lack it. It then stays at `fill`.
    """

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float64
    fill: float = 0.0
    grows: bool = False
    optional: bool = False


class Stateful(ABC):
    """A learner, or a part of one.

    All that changes lives in the arrays that `layout` names, each an attribute of that name, or
    in `members`: other parts, which share this one's `Shape`.
    """

    def __init__(self) -> None:
        self.shape = Shape()
        self.members: dict[str, Stateful] = {}
        self._slots: dict[str, Slot] = {}
        self._buffers: dict[str, NDArray[Any]] = {}
        self._spare_bytes = 0

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Copying and pickling part each array from its buffer, so it is made a view again."""
        vars(self).update(attributes)
        for name, buffer in self._buffers.items():
            if not buffer.flags.writeable:
                buffer = self._buffers[name] = buffer.copy()
            setattr(self, name, buffer[: len(getattr(self, name))])

    @abstractmethod
    def layout(self, shape: Shape) -> dict[str, Slot]:
        """The state's arrays. Growth is cheap along the first axis, so features go there."""

    def footprint(self, shape: Shape) -> int:
        """The most bytes that this learner can come to hold at `shape`. Limits apply to this."""
        slots = self.layout(shape).values()
        own = sum(prod(slot.shape) * np.dtype(slot.dtype).itemsize for slot in slots)
        return own + sum(member.footprint(shape) for member in self.members.values())

    @property
    def spare_bytes(self) -> int:
        """The part of the footprint that growing arrays have not yet taken."""
        return self._spare_bytes + sum(member.spare_bytes for member in self.members.values())

    def grow(self, shape: Shape) -> None:
        """Make room. Called once before any round, and then whenever the shape changes."""
        before, self._slots = self._slots, self.layout(shape)
        if self._slots != before:  # text brings a column nearly every round, and few arrays care
            for name, slot in self._slots.items():
                held = len(getattr(self, name)) if name in self._buffers else 0
                self._resize(name, slot, min(held, slot.shape[0]) if slot.grows else slot.shape[0])
            self._count_spare()
        for member in self.members.values():
            member.grow(shape)
        self.shape = shape

    def extend(self, name: str, rows: int) -> None:
        """Give a growing array at least this many rows, or as many as its cap allows.

        Its length is saved, so ask for one that does not depend on how rounds were batched.
        """
        slot = self._slots[name]
        if (rows := min(rows, slot.shape[0])) > (held := len(getattr(self, name))):
            buffer = self._buffers[name]
            if len(buffer) < rows:
                self._resize(name, slot, rows)
            else:
                setattr(self, name, buffer[:rows])
            self._spare_bytes -= (rows - held) * (buffer.itemsize * prod(buffer.shape[1:]))

    def most_rows(self, name: str) -> int:
        """The cap on a growing array's length."""
        return self._slots[name].shape[0]

    def state(self) -> dict[str, NDArray[Any]]:
        """Writable views of the state, with records seen as numbers like their first field."""
        arrays = {name: _plain(getattr(self, name)) for name in self._buffers}
        for title, member in self.members.items():
            arrays |= {f"{title}.{name}": array for name, array in member.state().items()}
        return arrays

    def load(self, saved: Mapping[str, NDArray[Any]]) -> None:
        """Copy in what `state` gave at this shape. Raises `ValueError` if it is impossible."""
        rest = dict(saved)
        for name, slot in self._slots.items():
            if (array := rest.pop(name, None)) is None:
                if slot.optional:
                    continue
                raise ValueError(f"the model lacks the array {name}")
            if slot.grows and array.ndim:
                self.extend(name, array.nbytes // max(1, _row_bytes(slot)) or len(array))
            target = _plain(getattr(self, name))
            if (array.shape, array.dtype) != (target.shape, target.dtype):
                raise ValueError(f"{name} does not fit")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} holds NaN or infinity")
            target[...] = array
        for title, member in self.members.items():
            names = [name for name in rest if name.startswith(f"{title}.")]
            member.load({name.removeprefix(f"{title}."): rest.pop(name) for name in names})
        if rest:
            raise ValueError("the model has other arrays")
        self.restored()

    def restored(self) -> None:  # noqa: B027
        """Called once a saved state has been copied in. Raise `ValueError` if it is impossible."""

    def _resize(self, name: str, slot: Slot, rows: int) -> None:
        buffer = self._buffers.get(name)
        if buffer is None:
            buffer = self._allocate(name, slot, rows)
        elif len(buffer) < rows or buffer.shape[1:] != slot.shape[1:]:
            old = getattr(self, name)
            ahead = len(old) * 3 // 2 if buffer.shape[1:] == slot.shape[1:] else 0
            capacity = max(rows, min(ahead, slot.shape[0]) if slot.grows else ahead)
            buffer = self._allocate(name, slot, capacity)
            kept = tuple(map(slice, map(min, old.shape, (rows, *slot.shape[1:]))))
            buffer[kept] = old[kept]
        setattr(self, name, buffer[:rows])

    def _allocate(self, name: str, slot: Slot, capacity: int) -> NDArray[Any]:
        buffer = self._buffers[name] = np.zeros((capacity, *slot.shape[1:]), slot.dtype)
        if slot.fill:
            buffer[...] = slot.fill
        return buffer

    def _count_spare(self) -> None:
        growing = ((name, slot) for name, slot in self._slots.items() if slot.grows)
        self._spare_bytes = sum(
            (slot.shape[0] - len(getattr(self, name))) * _row_bytes(slot) for name, slot in growing
        )


def _row_bytes(slot: Slot) -> int:
    return prod(slot.shape[1:]) * np.dtype(slot.dtype).itemsize


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(array.dtype[0]) if array.dtype.names else array
