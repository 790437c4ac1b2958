"""A session's state as named values and arrays, and the checks on one that comes from outside."""

from dataclasses import dataclass, field, is_dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, TypeAdapter

Count = Annotated[int, Field(ge=0, le=2**53)]
Id = Annotated[str, Field(min_length=1, max_length=512)]
Time = Annotated[float, Field(ge=0, le=253e9)]
STRICT = ConfigDict(strict=True, allow_inf_nan=False)


@dataclass
class Saved:
    """What `Session.dump` fills and `Session.restore` empties. `values` are JSON."""

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def put_text(self, name: str, text: bytes) -> None:
        self.arrays[name] = np.frombuffer(text, np.uint8)

    def put_arrays(self, group: str, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays |= {f"{group}.{name}": array for name, array in arrays.items()}

    def take(self, name: str, shape: Any) -> Any:
        """A value, which must be of the type `shape`."""
        return _adapter(shape).validate_json(orjson.dumps(self.values.pop(name)))

    def take_text(self, name: str) -> bytes:
        return self.arrays.pop(name).tobytes()

    def take_arrays(self, group: str) -> dict[str, NDArray[Any]]:
        names = [name for name in self.arrays if name.startswith(f"{group}.")]
        return {name.removeprefix(f"{group}."): self.arrays.pop(name) for name in names}


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape, config=None if is_dataclass(shape) else STRICT)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
