"""The counter that every reply carries."""

from typing import Literal

from typing_extensions import TypedDict

from regretless.learners.base import BoundStatus, RegretKind, Rival


class Counter(TypedDict):
    """Always has every key, null where one does not apply."""

    rounds: int
    mistakes: int | None
    model_errors: int | None
    loss: float | None
    reward: float | None
    regret: float | None
    regret_kind: RegretKind | None
    regret_against: Rival | None
    regret_interval: tuple[float, float] | None
    bound: float | None
    bound_on: Literal["model_errors", "regret"] | None
    bound_status: BoundStatus | None
    delay_penalty: float | None
    opened: int
    pending: int
    expired: int
    cancelled: int


COUNTER_KEYS = tuple(Counter.__annotations__)

# What happened, as opposed to what a release concludes from it, which a later one may correct.
FACTS = (
    *("rounds", "mistakes", "model_errors", "reward"),
    *("opened", "pending", "expired", "cancelled"),
)
