"""A session's only randomness: one uniform number for each draw."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from regretless.numerics.kernels import Floats

_SALT = int.from_bytes(b"regretless")


class ArmSampler:
    """Draws from PCG64's integer stream, which numpy keeps the same from release to release."""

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
