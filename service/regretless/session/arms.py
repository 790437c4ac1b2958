"""A bandit's arms, and its open pulls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from regretless.errors import InvalidConfig, show
from regretless.features.batch import Batch
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import Listed
from regretless.learners.kinds import Bandit, Caveat
from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.numerics.kernels import Ints
from regretless.reports.bandit import BanditReport, bandit_report
from regretless.session.config import Config, distinct
from regretless.session.open_rounds import Numbers, OpenRound, OpenRounds
from regretless.session.rewarded import RewardedSession
from regretless.session.saved import Count
from regretless.session.validation import Strict


class ArmsPatch(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"add": ["green"]}]})

    add: Listed[int | str] | None = Field(None, description="new arms, or retired ones to revive")
    retire: Listed[int | str] | None = Field(None, description="their open rounds still settle")


class AllBut(TypedDict):
    first: Count
    but: list[Count]


# The arms that a pull could draw: how many, where it was all of them; their indices; or, so that
# one retired arm among thousands costs little, the first so many but for some.
Available = Count | list[Count] | AllBut


def offered(available: Available) -> Sequence[int]:
    """The indices of the available arms, ascending."""
    if isinstance(available, dict):
        return tuple(sorted(set(range(available["first"])).difference(available["but"])))
    return range(available) if isinstance(available, int) else tuple(available)


def listed_arms(available: Available) -> int:
    return 0 if isinstance(available, int) else len(_indices(available))


def _indices(available: list[int] | AllBut) -> list[int]:
    return available["but"] if isinstance(available, dict) else available


@dataclass(slots=True)
class OpenPull(OpenRound):
    """A pull that waits for its reward.

    held: a reward and best reward that came early and wait for the deadline.
    summed: further rewards add to the one that is held.
    ticket: what the report asked to have back.
    """

    arm: Count
    probability: Annotated[float, Field(gt=0, le=1)]
    available: Available
    default_reward: float | None = None
    summed: bool = False
    held: tuple[float, float | None] | None = None
    ticket: Numbers = b""

    @property
    def nbytes(self) -> int:
        return self.size() + 8 * listed_arms(self.available) + len(self.ticket)

    @property
    def answered(self) -> bool:
        return self.held is not None

    @property
    def accumulates(self) -> bool:
        return self.summed

    @property
    def teaches_at_deadline(self) -> bool:
        return self.default_reward is not None


class ArmedSession(RewardedSession):
    """The part of a bandit's session that `pulls` and `rewards` work on."""

    round_class = OpenPull
    learner: Bandit[Any]
    open: OpenRounds[OpenPull]
    reporter: BanditReport

    def __init__(self, config: Config, limits: Limits) -> None:
        self.arms = Vocabulary(config.arms or (), growing=True)
        self.retired: set[int] = set()
        super().__init__(config, limits, self.arms)

    @property
    def reward_limits(self) -> tuple[float, float]:
        low, high = super().reward_limits
        return self.reporter.reward_limits if max(-low, high) >= MAX_MAGNITUDE else (low, high)

    def new_reporter(self, rounds_before: int) -> BanditReport:
        return bandit_report(self.learner, rounds_before)

    def report_options(self) -> dict[str, Any]:
        return {"names": self.arms.values, "retired": self.retired}

    def active_arms(self) -> Ints:
        arms = np.arange(len(self.arms))
        return np.delete(arms, list(self.retired)) if self.retired else arms

    def available(self, allowed: Ints) -> Available:
        """The shortest form of some arms."""
        count = len(self.arms)
        if len(allowed) == count:
            return count
        if len(allowed) <= max(count // 2, 8):
            return list(allowed.tolist())
        return {"first": count, "but": np.delete(np.arange(count), allowed).tolist()}

    def note(self, caveat: Caveat) -> None:
        # As ints, because an IntFlag's own operators take a microsecond.
        if int(caveat) & ~int(self.learner.caveats):
            self.learner.caveats |= caveat

    def change_arms(self, add: list[Any], retire: list[Any], now: float, limits: Limits) -> None:
        adding = Vocabulary(distinct(tuple(add), "add", limits))
        retiring = {self.arms.arm(arm, "retire") for arm in retire}
        for arm in retire:
            if adding.find(arm) is not None:
                raise InvalidConfig(f"The arm {show(arm)} is in both add and retire; choose one.")
        new = [arm for arm in add if self.arms.find(arm) is None]
        retired = (self.retired | retiring) - {self.arms.find(arm) for arm in add}
        count = len(self.arms) + len(new)
        if len(retired) == count:
            raise InvalidConfig("retire would leave no arm to pull; keep or add at least one.")
        limits.enforce("max_arms", count, "Arms")
        shape = self.shape()._replace(choices=count)
        self.check_size(shape, limits)
        if not new and retired == self.retired:
            return
        for name in new:
            self.arms.add(name)
        self.retired = retired
        self.reshape(shape)
        self.reporter.grow(count)
        self.note(Caveat.ARMS_CHANGED)
        self.log("arms", now, Batch(1, {"add": [add], "retire": [retire]}))
