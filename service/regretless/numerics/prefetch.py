"""Asking the processor for the next row's weights while this row is being learned.

A wide model does not fit in cache, and a sparse row's entries lie far apart in it, so without
this most of a round goes in waiting for memory. It is only a hint, and changes no result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from regretless.numerics.kernels import Columns, Ints, subroutine

_CACHED_BYTES = 2**17  # a smaller array is close at hand already
_INT = ir.IntType(32)
_FOR_WRITING, _KEEP_CLOSE, _AS_DATA = _INT(1), _INT(3), _INT(1)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`offset` is in bytes. No address can fault, so none is checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = cgutils.pointer_add(builder, data, arguments[1], cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(function, [address, _FOR_WRITING, _KEEP_CLOSE, _AS_DATA])

    return types.void(array, types.intp), emit


@subroutine
def prefetch_row(by_feature: NDArray[Any], indptr: Ints, indices: Columns, row: int) -> None:
    if row + 1 < len(indptr) and by_feature.nbytes > _CACHED_BYTES:
        for k in range(indptr[row], indptr[row + 1]):
            _prefetch(by_feature, indices[k] * by_feature.strides[0])
