"""Weighs a ranker's rounds: a policy's chance of the whole slate, over the chance that it had.

A round's reward is the sum over its slots, so nothing is assumed about how they affect each other.
"""

from array import array
from collections.abc import Callable
from math import prod
from typing import cast

import numpy as np

from regretless.errors import CannotEvaluate
from regretless.features.batch import Batch
from regretless.features.slots import read_layout
from regretless.limits import UNLIMITED
from regretless.server.history.evaluate.attrition import Attrition
from regretless.server.history.evaluate.estimates import Sample
from regretless.server.history.evaluate.overlap import Trail
from regretless.server.history.evaluate.policies import ArmPolicy, BaselinePolicy, PolicySpec
from regretless.server.history.log_view import LogView
from regretless.session.base import Session
from regretless.session.events import Event, learned, part, pieces
from regretless.session.ranker import RankerSession
from regretless.session.rankings import Ranked

_ROUNDS_AT_ONCE = 64


class SlateWeighing:
    """Is shown a ranker's log from its beginning, and weighs the rounds `first` to `last`.

    `rival` is a copy of the session that the policy names, if it names one.
    """

    def __init__(
        self, log: LogView, spec: PolicySpec, rival: Session | None, first: int, last: int
    ) -> None:
        if isinstance(spec, ArmPolicy):
            raise CannotEvaluate("A ranker has no arms; evaluate baseline, uniform or a session.")
        self.trail, self.attrition = Trail(), Attrition(first, last)
        self.most_slots = 1
        self._log, self._spec, self._first, self._last = log, spec, first, last
        self._rival = cast(RankerSession | None, rival)
        self._weights, self._rewards, self._traced = array("d"), array("d"), array("b")
        self._incomplete = 0

    def sample(self) -> Sample:
        if not self._weights:
            raise CannotEvaluate(
                "None of these rounds has a reward for every slot. Set feedback.default_reward, "
                "or send rewards."
            )
        columns = np.array(self._weights), np.array(self._rewards), np.array(self._traced, np.bool_)
        return Sample(*columns, self.attrition.missing + self._incomplete)

    def visit(self, event: Event) -> None:
        start = max(0, self._first - 1 - event.rounds)
        stop = min(learned(event), self._last - event.rounds)
        if start >= stop:
            self.attrition.visit(event)
            return
        for piece in pieces(part(event, start, stop), _ROUNDS_AT_ONCE):
            self._log.check_time()
            self.trail.visit(piece)
            rounds = map(Ranked._make, zip(*map(piece.batch.cells, Ranked._fields), strict=True))
            weigh = self._weigher(piece.batch)
            for row, done in enumerate(rounds):
                traced = self.attrition.answer(done.id)
                self.most_slots = max(self.most_slots, len(done.shown))
                if None in done.rewards:
                    self._incomplete += 1
                    continue
                self._weights.append(weigh(row, done))
                self._rewards.append(done.reward)
                self._traced.append(traced)

    def _weigher(self, batch: Batch) -> Callable[[int, Ranked], float]:
        if self._rival is not None:
            ratios = self._rival.probability_ratios(batch, UNLIMITED)
            return lambda row, _: prod(ratios[row])

        def fixed(row: int, done: Ranked) -> float:
            layout = read_layout(done.slots, tuple(str(one["id"]) for one in done.candidates), row)
            baseline = isinstance(self._spec, BaselinePolicy)
            weigh = layout.baseline_weight if baseline else layout.uniform_weight
            return weigh(done.shown, done.probabilities)

        return fixed
