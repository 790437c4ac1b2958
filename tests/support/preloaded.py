"""What every forked server starts with."""

import uvicorn  # noqa: F401

from regretless.api.app import compile_readers
from regretless.numerics.compiling import load
from regretless.sessions.state.kinds import kernels_of

compile_readers()
load(kernels_of("perceptron"))
