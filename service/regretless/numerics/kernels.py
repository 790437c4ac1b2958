"""Compiled loops, and the array types that they take.

A kernel is annotated with the aliases below, so its one machine signature is known before its
first call and `compile_kernels` can build it away from the event loop. Every array handed to
a kernel is C-contiguous and writable; anything else would compile a second copy mid-request.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.numerics.cache import CompiledCache

Floats = Annotated[NDArray[np.float64], numba.float64[::1]]
Matrix = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Ints = Annotated[NDArray[np.int64], numba.int64[::1]]
Columns = Annotated[NDArray[np.int32], numba.int32[::1]]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}

# No fastmath: reordered sums would give a batch other bits than single rounds. Bounds are
# checked because an imported state is a user's input.
_OPTIONS = {"nogil": True, "boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}

KERNELS: list[Any] = []


def record(*names: str) -> np.dtype[np.void]:
    """The dtype of a learner's named scalars. Annotate as `Annotated[Any, THE_DTYPE]`."""
    return np.dtype([(name, np.float64) for name in names])


def kernel(function: _Function) -> _Function:
    """Compile a loop that Python calls."""
    compiled = numba.njit(**_OPTIONS, _nrt=True)(function)
    compiled._cache = CompiledCache(function)
    KERNELS.append(compiled)
    return cast(_Function, _for_any_constant(compiled))


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call, and that makes no array and returns none.

    It counts no references to its arguments, which would cost more than most of them do.
    """
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function)
    return cast(_Function, _for_any_constant(compiled))


def allocating_subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call, and that may make arrays."""
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=True)(function)
    return cast(_Function, _for_any_constant(compiled))


def _for_any_constant(compiled: Any) -> Any:
    """numba would compile a function again for each constant that it is called with."""
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: template(
        tuple(map(numba.types.unliteral, arguments)), named
    )
    return compiled


def compile_kernels(modules: set[str] | None = None) -> None:
    """Build the kernels of these modules, or of all, or load them from numba's cache."""
    for compiled in KERNELS:
        if not compiled.signatures and (modules is None or compiled.__module__ in modules):
            compiled.compile(signature(compiled))


def signature(compiled: Any) -> tuple[Any, ...]:
    hints = get_type_hints(compiled.py_func, include_extras=True)
    return tuple(_machine_type(hint) for name, hint in hints.items() if name != "return")


def _machine_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    declared = hint.__metadata__[0]
    return numba.from_dtype(declared)[::1] if isinstance(declared, np.dtype) else declared
