"""Gives each logged round its importance weight: the policy's chance of its arm over the log's."""

from array import array

import numpy as np

from regretless.errors import CannotEvaluate, Invalid, show
from regretless.server.history.evaluate.attrition import Attrition
from regretless.server.history.evaluate.estimates import SMALLEST_PROBABILITY, Sample
from regretless.server.history.evaluate.overlap import Trail
from regretless.server.history.evaluate.policies import PolicySpec, policy_for
from regretless.server.history.log_view import LogView
from regretless.session.arms import Rewarded, offered
from regretless.session.base import Session
from regretless.session.events import Event, learned, part, pieces

_ROUNDS_AT_ONCE = 256
_ROUNDING = 1e-12


class Weighing:
    """Is shown a bandit's log from its beginning, and weighs the rounds `first` to `last`."""

    most_slots = 1

    def __init__(
        self, log: LogView, spec: PolicySpec, rival: Session | None, first: int, last: int
    ) -> None:
        policy = policy_for(log, spec, rival)
        self.trail, self.attrition = Trail(), Attrition(first, last)
        self._log, self._policy, self._first, self._last = log, policy, first, last
        self._weights, self._rewards, self._traced = array("d"), array("d"), array("b")
        self._heaviest = 1.0
        self._chances: dict[int, float] = {}  # each arm's probability when first seen
        self._varied = False
        arms = range(len(log.arms))
        self._active = tuple(a for a in arms if a not in log.retired) if log.retired else arms

    def sample(self) -> Sample:
        fixed = not self._varied and sum(self._chances.values()) <= 1.01  # files round them
        return Sample(
            np.array(self._weights),
            np.array(self._rewards),
            np.array(self._traced, np.bool_),
            self.attrition.missing,
            self._heaviest if fixed else None,
        )

    def visit(self, event: Event) -> None:
        start = max(0, self._first - 1 - event.rounds)
        stop = min(learned(event), self._last - event.rounds)
        if start >= stop:
            self.attrition.visit(event)
            return
        for piece in pieces(part(event, start, stop), _ROUNDS_AT_ONCE):
            self._log.check_time()
            self.trail.visit(piece)
            rows = zip(*map(piece.batch.cells, Rewarded._fields), strict=True)
            for number, row in enumerate(rows, piece.rounds + 1):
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
        chance = self._policy.chance(arm, offer, done.x)
        if 1 - chance > _ROUNDING:
            if done.probability == 1:
                raise Invalid(
                    f"{show(done.arm)} was pulled with probability 1, so the policy's other arms "
                    "had no chance. Only a logger that draws at random can judge other policies."
                )
            # Some arm that was not pulled would have had at least this weight.
            self._heaviest = max(self._heaviest, (1 - chance) / (1 - done.probability))
        self._varied |= self._chances.setdefault(arm, done.probability) != done.probability
        self._weights.append(chance / done.probability)
        self._rewards.append(done.reward)
        self._traced.append(done.source == "elsewhere" or self.attrition.answer(done.id))
