"""Every algorithm that the service offers."""

from typing import Any

from regretless.learners.auto.auto_bandit.learner import AutoBandit
from regretless.learners.auto.auto_ranker.learner import AutoRanker
from regretless.learners.auto.supervised.classifier import AutoClassifier
from regretless.learners.auto.supervised.regressor import AutoRegressor
from regretless.learners.bandits.epsilon_greedy import EpsilonGreedy
from regretless.learners.bandits.exp3 import Exp3
from regretless.learners.bandits.linucb import LinUcb
from regretless.learners.bandits.square_cb import SquareCb
from regretless.learners.bandits.thompson import Thompson
from regretless.learners.bandits.ucb1 import Ucb1
from regretless.learners.base import Learner
from regretless.learners.experts.hedge import Hedge
from regretless.learners.experts.weighted_majority import WeightedMajority
from regretless.learners.finite.disjunction_halving import DisjunctionHalving
from regretless.learners.finite.halving import Halving
from regretless.learners.finite.standard_optimal import StandardOptimal
from regretless.learners.linear.gradient_descent import GradientDescent
from regretless.learners.linear.logistic import Logistic
from regretless.learners.linear.multiclass_perceptron import MulticlassPerceptron
from regretless.learners.linear.normalized_winnow import NormalizedWinnow
from regretless.learners.linear.perceptron import Perceptron
from regretless.learners.linear.ridge import Ridge
from regretless.learners.linear.svm import Svm
from regretless.learners.linear.winnow import Winnow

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
    AutoClassifier,
    AutoRegressor,
    AutoBandit,
    AutoRanker,
]

ALGORITHMS = {learner.name: learner for learner in _LEARNERS}
DEFAULTS = tuple(
    learner.name for learner in (AutoClassifier, AutoRegressor, AutoBandit, AutoRanker)
)
