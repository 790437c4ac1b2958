"""What the sessions that learn from rewards share: their draws, and their terms of feedback."""

from abc import abstractmethod
from dataclasses import replace

from regretless.errors import InvalidConfig
from regretless.features.vocabulary import Vocabulary
from regretless.limits import Limits
from regretless.session.arm_sampler import ArmSampler
from regretless.session.base import Session
from regretless.session.config import Config
from regretless.session.counter import Counter
from regretless.session.events import Event
from regretless.session.saved import Count, Saved
from regretless.session.terms import SessionPatch, Terms, needs_explicit_wait


class RewardedSession(Session):
    measure = "negative_reward"

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary | None = None) -> None:
        super().__init__(config, limits, choices)
        self.sampler = ArmSampler(config.seed)

    @property
    def reward_range(self) -> tuple[float, float]:
        low, high = self.learner.reward_range
        return low, high

    @property
    def reward_limits(self) -> tuple[float, float]:
        """The range that intervals assume: as declared, or else that of the rewards so far."""
        low, high = self.learner.reward_limits
        return low, high

    def counter(self) -> Counter:
        counter = super().counter()
        counter["reward"] = self.totals.reward
        return counter

    @abstractmethod
    def importance(self, event: Event, limits: Limits) -> list[float]:
        """For each row of a logged opening, this session's chance of that draw over the logged one.

        Call it just before replaying the event, which would adopt the same names.
        """

    def earned(self, event: Event) -> list[float | None]:
        """For each row of a learning event, the reward of the draw that `importance` weighs."""
        return event.batch.cells("reward")

    def check_terms(self, terms: Terms) -> None:
        low, high = self.reward_range
        if terms.default_reward is not None and not low <= terms.default_reward <= high:
            raise InvalidConfig(
                f"feedback.default_reward must lie in the reward range [{low:g}, {high:g}]."
            )
        if terms.rewards == "sum" and terms.default_reward is None:
            raise InvalidConfig(
                'feedback.rewards "sum" needs feedback.default_reward, which a round earns if no '
                "reward comes; send it, with wait_seconds."
            )
        super().check_terms(replace(terms, default_reward=None, rewards="first"))

    def patch(self, patch: SessionPatch, now: float) -> None:
        wait_was_chosen = (
            (patch.feedback and patch.feedback.wait_seconds)
            or self.terms.default_reward is not None
            or self.terms.wait_seconds != Terms.default(self.kind).wait_seconds
        )
        if self.terms.patched(patch).default_reward is not None and not wait_was_chosen:
            raise needs_explicit_wait()
        super().patch(patch, now)

    def dump(self, saved: Saved) -> None:
        super().dump(saved)
        saved.values["draws"] = self.sampler.draws

    def restore(self, saved: Saved, limits: Limits) -> None:
        self.sampler.skip(saved.take("draws", Count))
        super().restore(saved, limits)

    def _applicable(self, terms: Terms) -> Terms:
        self.check_terms(terms)  # another range of rewards may not hold the default
        return terms
