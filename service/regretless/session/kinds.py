"""Which class serves each kind of learner."""

from typing import Any

from regretless.learners.registry import ALGORITHMS
from regretless.limits import Limits
from regretless.numerics.compiling import kernels_behind
from regretless.session.bandit import BanditSession
from regretless.session.base import Session
from regretless.session.classifier import ClassifierSession
from regretless.session.config import Config
from regretless.session.optimiser import OptimiserSession
from regretless.session.ranker import RankerSession
from regretless.session.regressor import ForecastersSession, RegressorSession

_CLASSES: dict[str, type[Session]] = {
    "classifier": ClassifierSession,
    "regressor": RegressorSession,
    "optimiser": OptimiserSession,
    "bandit": BanditSession,
    "ranker": RankerSession,
}


def session_class(config: Config) -> type[Session]:
    kind = config.learner.kind
    if kind == "regressor" and config.needs.vector_field is not None:
        return ForecastersSession
    return _CLASSES[kind]


def kernels_of(algorithm: str) -> list[Any]:
    """The kernels of an algorithm's sessions: those of its learner, features and report."""
    learner = ALGORITHMS[algorithm]
    return kernels_behind(learner, _CLASSES[learner.kind])


def new_session(config: Config, limits: Limits) -> Session:
    """An untrained session. Raises a `Problem` if it cannot follow its config."""
    return session_class(config)(config, limits)
