"""Having a report's kernels ready before its first round."""

from regretless.learners.auto.auto_bandit import beliefs
from regretless.learners.bandits import best_arm
from regretless.learners.base import Kind
from regretless.numerics import anytime
from regretless.numerics.kernels import compile_kernels
from regretless.reports import arm_intervals, classified, drift, winner

_MODULES = {
    "classifier": (drift, classified),
    "regressor": (drift,),
    "optimiser": (drift,),
    "bandit": (drift, anytime, arm_intervals, winner, beliefs, best_arm),
    "ranker": (drift, anytime),
}


def compile_report(kind: Kind) -> None:
    compile_kernels({module.__name__ for module in _MODULES[kind]})
