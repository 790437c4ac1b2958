"""The shapes of the replies that are made from a session's log, for the OpenAPI file."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from regretless.api.schemas import Arm, Counted, Point, Time
from regretless.learners.base import Label


class Round(BaseModel):
    round: int = Field(description="from 1, in the order of learning")
    id: str | None
    opened_at: Time
    learned_at: Time
    x: Any = None
    y: Label | float | None = None
    gradient: Point | None = None
    losses: Point | None = None
    prediction: Label | float | None = None
    mistake: bool | None = None
    loss: float | None = None
    arms: list[Arm] | None = Field(None, description="those on offer, where it was not all")
    arm: Arm | None = None
    probability: float | None = None
    reward: float | None = None
    best_reward: float | None = None
    source: Literal["reward", "default", "elsewhere"] | None = None


class Rounds(Counted):
    rounds: list[Round]
    next: int | None = Field(description="pass as `after` for the next page")
    oldest_round: int = Field(description="where the kept history begins")
