"""Named tuples that a kernel can take as one argument."""

from typing import Any, TypeVar, get_type_hints

import numba

from regretless.numerics.kernels import _machine_type

_Tuple = TypeVar("_Tuple", bound=type[tuple[Any, ...]])


def bundle(cls: _Tuple) -> _Tuple:
    """Give a `NamedTuple` of kernel types a machine type, where `Annotated` aliases keep theirs."""
    fields = map(_machine_type, get_type_hints(cls, include_extras=True).values())
    cls.__metadata__ = (numba.types.BaseTuple.from_types(list(fields), cls),)  # type: ignore[attr-defined]
    return cls
