"""Logged rounds' importance weights: a policy's probability of what was shown, over the log's."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from math import prod
from typing import cast

import numpy as np

from regretless.errors import CannotEvaluate, Invalid, show
from regretless.features.batch import Batch
from regretless.features.slots import read_layout
from regretless.limits import MAX_MAGNITUDE, UNLIMITED
from regretless.server.history.evaluate.estimates import SMALLEST_PROBABILITY, Sample
from regretless.server.history.evaluate.policies import (
    ArmPolicy,
    BaselinePolicy,
    PolicySpec,
    Trail,
    policy_for,
)
from regretless.server.history.log_view import LogView
from regretless.session.arms import Rewarded, offered
from regretless.session.base import Session
from regretless.session.call import as_batch
from regretless.session.events import Event, learned, part, pieces
from regretless.session.ranker import RankerSession
from regretless.session.rankings import Ranked
from regretless.session.windowing import as_served

_ROUNDING = 1e-12


class Attrition:
    """The pulls that a range of rounds leaves out.

    Rounds are numbered as their rewards arrive. If failures come later than successes, or never, a
    range of rounds is a biased sample of the pulls, and an interval has to allow for the rest. So
    this follows pulls by their ids, and numbers them in the order in which they were made.
    """

    def __init__(self, first_round: int, last_round: int) -> None:
        self.dropped = 0  # rounds that expired or were cancelled during the range
        self._first, self._last = first_round, last_round
        self._open: dict[str | None, int] = {}
        self._pulls = self._start = self._stop = self._answered = 0

    @property
    def missing(self) -> int:
        """The pulls with no reward in the range, from its start to the newest pull with one."""
        return self._stop - self._start - self._answered if self._answered else 0

    def visit(self, event: Event) -> None:
        """Take in an event that holds none of the range's rounds."""
        if shown := self._shown(event):
            numbers = range(self._pulls, self._pulls + len(shown))
            self._open.update(zip(shown, numbers, strict=True))
            self._pulls = numbers.stop
            if event.rounds < self._first - 1:
                self._start = self._pulls
        elif event.verb in ("reward", "expire", "cancel"):
            for round_id in event.batch.cells("id"):
                self._open.pop(round_id, None)
            if event.verb != "reward" and self._first - 1 <= event.rounds <= self._last:
                self.dropped += event.batch.count

    def answer(self, round_id: str | None) -> bool:
        """Take in one of the range's rounds. False if its pull is not in the log."""
        number = self._open.pop(round_id, None)
        if number is None:
            return False
        self._start, self._stop = min(self._start, number), max(self._stop, number + 1)
        self._answered += 1
        return True

    def _shown(self, event: Event) -> list[str]:
        """The rounds that this event makes count. A deferred ranking counts once it is active."""
        cells = event.batch.cells
        if event.verb in ("pull", "rank"):
            return [one for one, held in zip(cells("id"), cells("defer"), strict=True) if not held]
        if event.verb != "hold":
            return []
        active = (one for one, active in zip(cells("id"), cells("active"), strict=True) if active)
        return [one for one in dict.fromkeys(active) if one not in self._open]


class Weighing(ABC):
    """Weighs the rounds `first` to `last` of a log, which it is shown from its beginning.

    `rival` is a copy of the session that the policy names, if it names one.
    """

    _ROUNDS_AT_ONCE: int

    def __init__(
        self, log: LogView, spec: PolicySpec, rival: Session | None, first: int, last: int
    ) -> None:
        self.trail, self.attrition = Trail(), Attrition(first, last)
        self.most_slots = 1
        self._log, self._first, self._last = log, first, last
        self._weights, self._rewards, self._traced = array("d"), array("d"), array("b")
        self._judged = rival
        self._choose(spec, rival)

    def warnings(self) -> list[str]:
        """What the estimates rest on, or leave out."""
        return []

    def sample(self) -> Sample:
        return Sample(
            weights=np.array(self._weights),
            rewards=np.array(self._rewards),
            traced=np.array(self._traced, np.bool_),
            missing=self.attrition.missing,
        )

    def visit(self, event: Event) -> None:
        start = max(0, self._first - 1 - event.rounds)
        stop = min(learned(event), self._last - event.rounds)
        if start >= stop:
            self.attrition.visit(event)
            return
        for piece in pieces(part(event, start, stop), self._ROUNDS_AT_ONCE):
            self._log.check_time()
            self.trail.visit(piece)
            batch = piece.batch if self._judged is None else as_served(self._judged, piece.batch)
            self._weigh_all(piece._replace(batch=batch))

    @abstractmethod
    def _choose(self, spec: PolicySpec, rival: Session | None) -> None:
        """Get ready to weigh for this policy, or refuse it."""

    @abstractmethod
    def _weigh_all(self, event: Event) -> None: ...

    def _add(self, weight: float, reward: float, traced: bool) -> None:
        self._weights.append(weight)
        self._rewards.append(reward)
        self._traced.append(traced)


class ArmWeighing(Weighing):
    """For a bandit's log."""

    _ROUNDS_AT_ONCE = 256

    def _choose(self, spec: PolicySpec, rival: Session | None) -> None:
        log, arms = self._log, range(len(self._log.arms))
        self._policy = policy_for(log, spec, rival)
        self._active = tuple(a for a in arms if a not in log.retired) if log.retired else arms
        self._heaviest = 1.0
        self._logged: dict[int, float] = {}  # each arm's probability when first seen
        self._varied = False

    def sample(self) -> Sample:
        fixed = not self._varied and sum(self._logged.values()) <= 1.01  # files round them
        return super().sample()._replace(heaviest=self._heaviest if fixed else None)

    def _weigh_all(self, event: Event) -> None:
        rows = zip(*map(event.batch.cells, Rewarded._fields), strict=True)
        for number, row in enumerate(rows, event.rounds + 1):
            try:
                self._weigh(Rewarded._make(row))
            except Invalid as problem:
                raise CannotEvaluate(
                    f"Round {number} cannot support this policy: {problem} Choose other rounds "
                    "with from_round and to_round, or another policy."
                ) from None

    def _weigh(self, done: Rewarded) -> None:
        if done.probability is None or done.probability < SMALLEST_PROBABILITY:
            raise Invalid("it was logged without a usable probability for its arm.")
        # A pull made elsewhere does not say.
        offer = self._active if done.available is None else offered(done.available)
        arm = self._log.arms.arm(done.arm, "arm")
        probability = self._policy.probability(arm, offer, done.x)
        if 1 - probability > _ROUNDING:
            if done.probability == 1:
                raise Invalid(
                    f"{show(done.arm)} was pulled with probability 1, so the policy's other arms "
                    "had no chance. Only a logger that draws at random can judge other policies."
                )
            # Some arm that was not pulled would have had at least this weight.
            self._heaviest = max(self._heaviest, (1 - probability) / (1 - done.probability))
        self._varied |= self._logged.setdefault(arm, done.probability) != done.probability
        traced = done.source == "elsewhere" or self.attrition.answer(done.id)
        self._add(probability / done.probability, done.reward, traced)


class SlateWeighing(Weighing):
    """For a ranker's log, by the probability of the whole slate.

    A round's reward is the sum over its slots, so nothing is assumed of how they affect each other.
    """

    _ROUNDS_AT_ONCE = 64

    def _choose(self, spec: PolicySpec, rival: Session | None) -> None:
        if isinstance(spec, ArmPolicy):
            raise CannotEvaluate("A ranker has no arms; evaluate baseline, uniform or a session.")
        self._spec, self._rival = spec, cast(RankerSession | None, rival)
        self._incomplete = self._given = self._unweighed = 0

    def sample(self) -> Sample:
        if not self._weights and self._unweighed:
            raise CannotEvaluate(
                "These rankings were shown elsewhere and have no probabilities, so they cannot say "
                "what another policy would earn. Evaluate on rounds that were ranked here."
            )
        if not self._weights:
            raise CannotEvaluate(
                "None of these rounds has a reward for every slot. Set feedback.default_reward, "
                "or send rewards."
            )
        return super().sample()._replace(missing=self.attrition.missing + self._incomplete)

    def warnings(self) -> list[str]:
        said = []
        if self._given:
            said.append(
                f"{self._given:,} rankings were shown elsewhere. The estimates rest on the "
                "probabilities given for them, and on every slate having had a chance."
            )
        if self._unweighed:
            said.append(f"{self._unweighed:,} rankings have no probabilities, and are left out.")
        return said

    def _weigh_all(self, event: Event) -> None:
        rows = zip(*map(event.batch.cells, Ranked._fields), strict=True)
        rounds = [done for done in map(Ranked._make, rows) if done.probabilities]
        self._unweighed += event.batch.count - len(rounds)
        if not rounds:
            return
        weigh = self._weigher(as_batch(Ranked._fields, rounds))
        for row, done in enumerate(rounds):
            self._given += (given := done.source == "elsewhere")
            traced = given or self.attrition.answer(done.id)
            self.most_slots = max(self.most_slots, len(done.shown))
            if None in done.rewards:
                self._incomplete += 1
            else:
                self._add(weigh(row, done), done.reward, traced)

    def _weigher(self, batch: Batch) -> Callable[[int, Ranked], float]:
        if self._rival is not None:
            ratios = self._rival.probability_ratios(batch, UNLIMITED)
            return lambda row, _: min(prod(ratios[row]), MAX_MAGNITUDE)

        def fixed(row: int, done: Ranked) -> float:
            layout = read_layout(done.slots, tuple(str(one["id"]) for one in done.candidates), row)
            baseline = isinstance(self._spec, BaselinePolicy)
            weigh = layout.baseline_weight if baseline else layout.uniform_weight
            return weigh(done.shown, done.probabilities)

        return fixed
