"""What every forked server starts with."""

import uvicorn  # noqa: F401

import regretless.api.app  # noqa: F401
from regretless.inputs.features import packing
from regretless.numerics.kernels import compile_kernels

compile_kernels({packing.__name__})  # the first kernel also starts numba
