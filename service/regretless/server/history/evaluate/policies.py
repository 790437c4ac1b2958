"""The policies that a bandit's log can judge. Arms are known by their index in the log."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field

from regretless.errors import CannotEvaluate, Invalid, show
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Floats
from regretless.server.history.log_view import LogView
from regretless.server.runtime import workers
from regretless.session import snapshot
from regretless.session.bandit import BanditSession
from regretless.session.base import Session
from regretless.session.validation import Strict

Offer = Sequence[int]  # the arms that could be pulled in a round


class ArmPolicy(Strict):
    type: Literal["arm"]
    arm: int | str


class UniformPolicy(Strict):
    type: Literal["uniform"]


class BaselinePolicy(Strict):
    type: Literal["baseline"]


class SessionPolicy(Strict):
    type: Literal["session"]
    name: str


PolicySpec = Annotated[
    ArmPolicy | UniformPolicy | BaselinePolicy | SessionPolicy, Field(discriminator="type")
]


class Policy(ABC):
    @abstractmethod
    def chance(self, arm: int, offer: Offer, x: Any) -> float:
        """That the policy would have pulled `arm`. Raises `Invalid` if it could not have played."""


class Uniform(Policy):
    def chance(self, arm: int, offer: Offer, x: Any) -> float:
        return (arm in offer) / len(offer)


class Fixed(Policy):
    def __init__(self, log: LogView, arm: int | str) -> None:
        self._name, self._index = arm, log.arms.arm(arm, "policy.arm")

    def chance(self, arm: int, offer: Offer, x: Any) -> float:
        if self._index not in offer:
            raise Invalid(f"the arm {show(self._name)} was not available.")
        return float(arm == self._index)


class Learned(Policy):
    """A private copy of a bandit, which is asked what it would do and learns nothing."""

    def __init__(self, log: LogView, name: str, session: BanditSession, limits: Limits) -> None:
        self.name, self.session, self._limits = name, session, limits
        self._own_index: dict[int, int] = {}
        for index, arm in enumerate(session.arms.values):
            if index in session.retired:
                continue
            if (logged := log.arms.find(arm)) is None:
                raise CannotEvaluate(
                    f"The session {show(name)} may pull the arm {show(arm)}, which was never "
                    "available in this log. Evaluate a fork of it with that arm retired."
                )
            self._own_index[logged] = index
        self._without_context = lru_cache(64)(lambda offer: self._distribution(offer, None))

    def chance(self, arm: int, offer: Offer, x: Any) -> float:
        plain = self.session.config.needs.reads == "nothing"
        chances = self._without_context(offer) if plain else self._distribution(offer, x)
        return float(chances[self._own_index[arm]]) if arm in self._own_index else 0.0

    def _distribution(self, offer: Offer, x: Any) -> Floats:
        allowed = np.array(sorted(self._own_index[a] for a in offer if a in self._own_index))
        if not len(allowed):
            raise Invalid(f"none of the arms of {show(self.name)} was available.")
        return self.session.distribution(x, allowed, self._limits)


async def rival_for(log: LogView, spec: PolicySpec) -> Session | None:
    """A private copy of the session that the policy names, if it names one."""
    if not isinstance(spec, SessionPolicy):
        return None
    kind = log.config.learner.kind

    def saved(session: Session) -> memoryview:
        if session.kind != kind:
            raise CannotEvaluate(
                f"policy.name: {show(spec.name)} is a {session.kind}; name a {kind}."
            )
        return snapshot.dump(session)

    data = await log.service.view(spec.name, saved)
    return await workers.run(workers.MEDIUM, snapshot.load, data, UNLIMITED)


def policy_for(log: LogView, spec: PolicySpec, rival: Session | None) -> Policy:
    if isinstance(spec, UniformPolicy):
        return Uniform()
    if isinstance(spec, ArmPolicy):
        return Fixed(log, spec.arm)
    if isinstance(spec, BaselinePolicy):
        raise CannotEvaluate("Only a ranker has a baseline; for a bandit, evaluate an arm.")
    return Learned(log, spec.name, cast(BanditSession, rival), log.service.limits)
