"""A ranker's open rounds, and the part of its session that `ranks` and `rewards` work on."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import Field

from regretless.features.erasing import Where
from regretless.features.offers import OfferReader
from regretless.features.slots import Layout, read_layout
from regretless.learners.ranking import Offer, Ranker
from regretless.limits import Limits
from regretless.reports.rewards import RewardReport
from regretless.session.config import Config
from regretless.session.open_rounds import Json, Numbers, OpenRound, OpenRounds
from regretless.session.ranker.erasing import move_retired, own_hashes
from regretless.session.rewarded import RewardedSession
from regretless.session.saved import Count

BYTES_PER_SLOT = 100
Held = list[float | None]  # a reward for each slot, None where there is none


@dataclass(slots=True)
class OpenRanking(OpenRound):
    """A slate that waits for its rewards. `candidates` and `slots` are as they were given.

    shown: for each slot, a position among the candidates.
    baseline_weight, uniform_weight: that policy's chance of this slate, over the chance it had.
    number, ticket: what the learner and the report asked to have back. They hear of a deferred
        round only once it is activated, and until then its number is 0.
    held: the rewards so far.
    """

    candidates: Json
    slots: Json
    shown: list[Count]
    probabilities: list[Annotated[float, Field(gt=0, le=1)]]
    baseline_weight: float
    uniform_weight: float
    default_reward: float | None = None
    summed: bool = False
    held: Held | None = None
    number: Count = 0
    ticket: Numbers = b""

    @property
    def nbytes(self) -> int:
        slots = len(self.slots) + BYTES_PER_SLOT * len(self.shown)
        return self.size() + len(self.candidates) + slots

    @property
    def active(self) -> bool:
        return self.number > 0

    @property
    def answered(self) -> bool:
        return self.active and self.held is not None

    @property
    def accumulates(self) -> bool:
        return self.summed

    @property
    def teaches_at_deadline(self) -> bool:
        return self.answered or (self.active and self.default_reward is not None)

    def request(self) -> tuple[Any, Any, Any]:
        """The `x`, `candidates` and `slots` that opened it."""
        return self.features(), orjson.loads(self.candidates), orjson.loads(self.slots)


class Request(NamedTuple):
    """One round's `x`, `candidates` and `slots`, checked and read."""

    offer: Offer
    layout: Layout


class RankingSession(RewardedSession):
    round_class = OpenRanking
    learner: Ranker[Any]
    open: OpenRounds[OpenRanking]
    reporter: RewardReport

    def __init__(self, config: Config, limits: Limits) -> None:
        self._reader = OfferReader(config.features)
        super().__init__(config, limits)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._reader.nbytes

    def new_reporter(self, rounds_before: int) -> RewardReport:
        return RewardReport(rounds_before, None, self.learner.most_uniform_weight)

    def read(self, x: Any, candidates: Any, slots: Any, row: int, limits: Limits) -> Request:
        """Raises `Invalid`, with this `row`, if they are not valid."""
        read = self._reader.candidates(candidates, row, limits)
        layout = read_layout(slots, read.ids, row)
        offer = self._reader.offer(x, layout.features, read, row)
        move_retired(offer, self.space.retired)
        return Request(offer, layout)

    def forget(self, where: Where) -> bool:
        hashes = own_hashes(self._reader, where.values[0]) if where.own_endings() else set()
        for hashed in hashes:
            self.space.retired.retire(hashed)
        return bool(hashes)

    def activate(self, opened: OpenRanking) -> None:
        """Tell the learner and the report that a slate was shown."""
        if not opened.active:
            opened.number = self.learner.issue(opened.baseline_weight, len(opened.shown))
            opened.ticket = self.reporter.issue(opened.uniform_weight)
