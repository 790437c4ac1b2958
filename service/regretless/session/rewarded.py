"""What the sessions that learn from rewards share: their draws, ids and terms of feedback."""

import secrets
from abc import abstractmethod
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

import numpy as np

from regretless.errors import InvalidConfig
from regretless.features.vocabulary import Vocabulary
from regretless.limits import Limits
from regretless.numerics.kernels import Floats
from regretless.session.base import Session
from regretless.session.call import Call
from regretless.session.config import Config
from regretless.session.counter import Counter
from regretless.session.events import Event
from regretless.session.saved import Count, Saved
from regretless.session.terms import SessionPatch, Terms, needs_explicit_wait

_SALT = int.from_bytes(b"regretless")


class Sampler:
    """A session's only randomness: PCG64's integer stream, which numpy keeps the same."""

    def __init__(self, seed: int) -> None:
        self.draws = 0
        # Salted, or a simulation's `default_rng(seed)` would tie each reward to its pull.
        self._stream = np.random.PCG64([seed, _SALT])

    def choose(self, probabilities: list[float]) -> int:
        self.draws += 1
        uniform = (int(self._stream.random_raw()) >> 11) * 2.0**-53
        cumulative = list(accumulate(probabilities))
        return bisect_right(cumulative, uniform * cumulative[-1])

    def uniforms(self, count: int) -> Floats:
        """Numbers from [0, 1), for a learner that draws with them."""
        self.draws += count
        return (self._stream.random_raw(count) >> 11) * 2.0**-53

    def skip(self, draws: int) -> None:
        self.draws += draws
        self._stream.advance(draws)


class RewardedSession(Session):
    measure = "negative_reward"

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary | None = None) -> None:
        super().__init__(config, limits, choices)
        self.sampler = Sampler(config.seed)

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

    def summed(self, held: float, more: float) -> float:
        """Rewards that add up stay within the range."""
        low, high = self.reward_range
        return min(max(held + more, low), high)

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

    def patch(self, patch: SessionPatch, now: float, limits: Limits) -> None:
        wait_was_chosen = (
            (patch.feedback and patch.feedback.wait_seconds)
            or self.terms.default_reward is not None
            or self.terms.wait_seconds != Terms.default(self.kind).wait_seconds
        )
        if self.terms.patched(patch).default_reward is not None and not wait_was_chosen:
            raise needs_explicit_wait()
        super().patch(patch, now, limits)

    def dump(self, saved: Saved) -> None:
        super().dump(saved)
        saved.values["draws"] = self.sampler.draws

    def restore(self, saved: Saved, limits: Limits) -> None:
        self.sampler.skip(saved.take("draws", Count))
        super().restore(saved, limits)

    def _applicable(self, terms: Terms) -> Terms:
        self.check_terms(terms)  # another range of rewards may not hold the default
        return terms


def ids_or_new(call: Call) -> list[str]:
    """The ids of a call's rounds, with a new one for each that was given none.

    A new id is random, so that a reward meant for a deleted session of the same name cannot land,
    and in order of time, so that the index of ids grows at one end.
    """
    given = call.ids or [None] * call.batch.count
    time = f"{int(call.now * 1000):011x}"
    random = iter(secrets.token_bytes(7 * given.count(None)).hex(" ", 7).split())
    return [time + next(random) if round_id is None else round_id for round_id in given]
