"""The policies that a log can judge, and whether one has learned from the rounds that judge it.

Arms are known by their index in the log.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from regretless.errors import CannotEvaluate, Invalid, show
from regretless.features.windows import Windows
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Floats
from regretless.server.history.log_view import LogView
from regretless.server.runtime import workers
from regretless.session import snapshot
from regretless.session.bandit import BanditSession
from regretless.session.base import Session
from regretless.session.events import Event, learned
from regretless.session.validation import Strict

Offer = Sequence[int]  # the arms that could be pulled in a round
# Rounds of one batch that have no ids look much alike, so only a run of them tells.
_RUN = 64
_MIXER = 1_099_511_628_211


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
    def probability(self, arm: int, offer: Offer, x: Any) -> float:
        """The probability of pulling `arm`. Raises `Invalid` if the policy could not play."""


class Uniform(Policy):
    def probability(self, arm: int, offer: Offer, x: Any) -> float:
        return (arm in offer) / len(offer)


class Fixed(Policy):
    def __init__(self, log: LogView, arm: int | str) -> None:
        self._name, self._index = arm, log.arms.arm(arm, "policy.arm")

    def probability(self, arm: int, offer: Offer, x: Any) -> float:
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

    def probability(self, arm: int, offer: Offer, x: Any) -> float:
        plain = self.session.config.needs.reads == "nothing"
        distribution = self._without_context(offer) if plain else self._distribution(offer, x)
        return float(distribution[self._own_index[arm]]) if arm in self._own_index else 0.0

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
        own, logged = session.config.features, log.config.features
        if own.windows and not (
            own.clock == logged.clock and set(session.windows.names) <= set(Windows(logged).names)
        ):
            raise CannotEvaluate(
                f"policy.name: {show(spec.name)} has windows that this log's rounds were not "
                'served. To compare the two, fork this session with "follow": true.'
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


class Trail:
    """What a fork preserves of some rounds, as hashes."""

    def __init__(self) -> None:
        self.times, self._all, self._with_ids = array("d"), array("q"), array("q")

    def visit(self, event: Event) -> None:
        if learned(event):
            self.times.append(event.time)
            fields = map(event.batch.cells, ("id", "opened_at", "arm", "reward"))
            for row in zip(*fields, strict=True):
                self._all.append(hash(row))
                if row[0] is not None:
                    self._with_ids.append(hash(row))

    def crosses(self, other: "Trail") -> bool:
        length = min(_RUN, len(self._all), len(other._all))
        return length > 0 and bool(
            np.isin(self._with_ids, other._with_ids).any()
            or np.isin(self._runs(length), other._runs(length)).any()
        )

    def _runs(self, length: int) -> NDArray[Any]:
        rounds = np.array(self._all)
        runs = np.zeros(len(rounds) - length + 1, np.int64)
        for offset in range(length):
            runs = runs * _MIXER + rounds[offset : offset + len(runs)]
        return runs


async def was_trained(name: str, session: Session, log: LogView, judged: Trail) -> bool:
    """Whether the session with this name has learned from any of the `judged` rounds."""
    if name == log.name:
        return True
    own, trail = await LogView.open(log.service, name), Trail()
    if own.oldest > 1 and session.config.seed == log.config.seed:
        # Its early rounds are gone, but forks and imports keep the seed and the curve's times.
        times = [session.totals.learned_at, *(point["time"] for point in session.curve.points())]
        if np.isin(judged.times, times).any():
            return True
    await own.scan(own.starts[0].seq, trail.visit)
    return await workers.run(workers.MEDIUM, trail.crosses, judged)
