"""What every forked server starts with."""

import uvicorn  # noqa: F401

from regretless.api.app import compile_readers
from regretless.learners.registry import ALGORITHMS, compile_learner
from regretless.reports.compiling import compile_report

compile_readers()
compile_learner(ALGORITHMS["perceptron"])
compile_report("classifier")
