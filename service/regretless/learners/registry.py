"""Every algorithm that the service offers."""

import sys
from typing import Any

from regretless.learners.base import Learner
from regretless.learners.kernels import KERNELS, compile_kernels
from regretless.learners.perceptron import Perceptron

_LEARNERS: list[type[Learner[Any]]] = [
    Perceptron,
]

ALGORITHMS = {learner.name: learner for learner in _LEARNERS}


def compile_learner(learner: type[Learner[Any]]) -> None:
    """Have ready every kernel that the modules of this class and its bases define or import."""
    names = (vars(sys.modules[base.__module__]).values() for base in learner.__mro__)
    visible = {id(value) for values in names for value in values}
    compile_kernels({kernel.__module__ for kernel in KERNELS if id(kernel) in visible})
