"""The convex sets on which gradient descent plays."""

from math import sqrt
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import Number, Params, Positive
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Matrix

_Side = Number | Annotated[list[Number], Field(min_length=1, fail_fast=True)]


class Ball(Params):
    type: Literal["ball"]
    radius: Positive = Field(1.0, description="the largest Euclidean norm of a point")

    def diameter(self, width: int) -> float:
        return 2 * self.radius


class Box(Params):
    type: Literal["box"]
    low: _Side = Field(description="the least value of every coordinate, or of each")
    high: _Side = Field(description="the greatest value of every coordinate, or of each")

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if len({len(side) for side in (self.low, self.high) if isinstance(side, list)}) > 1:
            raise ValueError("low and high must have the same length")
        low, high = self.sides()
        if (low > high).any():
            raise ValueError("low must not be above high in any coordinate")
        if (high - low).max() < 1 / MAX_MAGNITUDE:
            raise ValueError("high must be above low in some coordinate, by at least 1e-30")
        return self

    @property
    def width(self) -> int | None:
        """The number of coordinates, if a list fixes it."""
        return next((len(side) for side in (self.low, self.high) if isinstance(side, list)), None)

    def sides(self) -> Matrix:
        """The rows low and high, with one column if every coordinate is alike."""
        return np.array(np.broadcast_arrays(np.atleast_1d(self.low), self.high), np.float64)

    def diameter(self, width: int) -> float:
        low, high = self.sides()
        return sqrt(np.square(high - low).sum() * (1 if self.width else width))


class Simplex(Params):
    type: Literal["simplex"]

    def diameter(self, width: int) -> float:
        return sqrt(2)


Domain = Annotated[Ball | Box | Simplex, Field(discriminator="type")]
