"""Every algorithm that the service offers."""

import sys
from typing import Any

from regretless.learners.base import Learner
from regretless.learners.disjunction_halving import DisjunctionHalving
from regretless.learners.epsilon_greedy import EpsilonGreedy
from regretless.learners.exp3 import Exp3
from regretless.learners.gradient_descent import GradientDescent
from regretless.learners.halving import Halving
from regretless.learners.hedge import Hedge
from regretless.learners.linucb import LinUcb
from regretless.learners.logistic import Logistic
from regretless.learners.multiclass_perceptron import MulticlassPerceptron
from regretless.learners.normalized_winnow import NormalizedWinnow
from regretless.learners.perceptron import Perceptron
from regretless.learners.ridge import Ridge
from regretless.learners.square_cb import SquareCb
from regretless.learners.standard_optimal import StandardOptimal
from regretless.learners.svm import Svm
from regretless.learners.thompson import Thompson
from regretless.learners.ucb1 import Ucb1
from regretless.learners.weighted_majority import WeightedMajority
from regretless.learners.winnow import Winnow
from regretless.numerics.kernels import KERNELS, compile_kernels

_LEARNERS: list[type[Learner[Any]]] = [
    Logistic,
    Perceptron,
    MulticlassPerceptron,
    Svm,
    Winnow,
    NormalizedWinnow,
    Halving,
    StandardOptimal,
    DisjunctionHalving,
    GradientDescent,
    Ridge,
    WeightedMajority,
    Hedge,
    EpsilonGreedy,
    Ucb1,
    Thompson,
    Exp3,
    LinUcb,
    SquareCb,
]

ALGORITHMS = {learner.name: learner for learner in _LEARNERS}


def compile_learner(learner: type[Learner[Any]]) -> None:
    """Have ready every kernel that the modules of this class and its bases define or import."""
    names = (vars(sys.modules[base.__module__]).values() for base in learner.__mro__)
    visible = {id(value) for values in names for value in values}
    compile_kernels({kernel.__module__ for kernel in KERNELS if id(kernel) in visible})
