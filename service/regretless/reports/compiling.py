"""Having a report's kernels ready before its first round."""

from regretless.learners.auto.auto_bandit import beliefs
from regretless.learners.bandits import best_arm
from regretless.learners.base import Kind
from regretless.numerics import anytime
from regretless.numerics.kernels import compile_kernels
from regretless.reports import arm_intervals, classified, drift, regressor, winner


def compile_report(kind: Kind) -> None:
    modules = {drift.__name__}
    if kind == "classifier":
        modules.add(classified.__name__)
    if kind == "regressor":
        modules.add(regressor.__name__)
    if kind in ("bandit", "ranker"):
        modules.add(anytime.__name__)
    if kind == "bandit":
        modules |= {arm_intervals.__name__, winner.__name__}
        modules |= {beliefs.__name__, best_arm.__name__}
    compile_kernels(modules)
