"""What every forked server starts with."""

import uvicorn  # noqa: F401

from regretless.numerics.compiling import load
from regretless.server.api.app import compile_readers
from regretless.session.kinds import kernels_of

compile_readers()
load(kernels_of("perceptron"))
