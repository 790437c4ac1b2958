"""Random numbers as a function of a key, so that a member's generator is one integer."""

import hashlib

import numpy as np

from regretless.numerics.kernels import Ints, kernel, subroutine


def salted(seed: int, purpose: str) -> int:
    """A key that shares no draws with other uses of the seed, such as a user's simulation."""
    return int.from_bytes(hashlib.sha256(f"{purpose}:{seed}".encode()).digest()[:6])


@subroutine
def below(key: int, limit: int) -> int:
    """A whole number from 0 to `limit` - 1, for a limit under 2^31. The mixer is SplitMix64's."""
    z = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((z >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def draw_between(key: int, low: int, stop: int, count: int) -> Ints:
    """`count` whole numbers from `low` to `stop` - 1, with replacement."""
    drawn = np.empty(count, np.int64)
    for i in range(count):
        drawn[i] = low + below(key + i, stop - low)
    return drawn


@subroutine
def mixed(first: int, second: int) -> int:
    """A hash of two whole numbers."""
    z = (first ^ (second * 0x2545F4914F6CDD1D)) * 0x1B03738712FAD5C9
    return z ^ (z >> 31)
