"""Each arm's rewards since its mean last changed, and the test that notices a change.

An arm's rewards are summed in blocks of 16, 32, 64, ... pulls. When a block is full, a likelihood
ratio compares it with all that came before it. If they differ, only the block is remembered.
"""

from math import log
from typing import Annotated, Any

from regretless.numerics.kernels import Matrix, kernel, record, subroutine

LEVELS = 14

# count, mean and spread (the sum of squared distances from the mean) are in the user's units.
# since counts the pulls since the blocks began. peak is the most pulls that were lately open at
# once, and burst the most of those that were then answered.
MEMORY = record("count", "mean", "spread", "since", "peak", "burst")
Memories = Annotated[Any, MEMORY]

_SHORTEST = 16
_EVIDENCE = 12.0  # the log likelihood ratio that counts as a change
_BURSTS_REMEMBERED = 16


@subroutine
def _divergence(p: float, q: float) -> float:
    p = min(max(p, 1e-15), 1 - 1e-15)
    return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))


@subroutine
def _differs(memory: Any, size: int, total: float, low: float, span: float) -> bool:
    before, mean = memory.count - size, (memory.mean - low) / span
    # Rewards answered in a burst may be sorted, clicks first, which is no change in the world.
    if before < _SHORTEST or size < 2 * memory.burst or not 0 < mean < 1:
        return False
    widest = mean * (1 - mean)
    excess = (total - size * memory.mean) / span
    # Neither is one outlier, nor the part of a burst that fell inside the block.
    beyond = abs(excess) - 1 - memory.burst * widest
    if beyond <= 0:
        return False
    excess = beyond if excess > 0 else -beyond
    ratio = size * _divergence(mean + excess / size, mean)
    ratio += before * _divergence(mean - excess / before, mean)
    dispersion = min(1.0, memory.spread / memory.count / span / span / widest)
    return bool(ratio > _EVIDENCE * dispersion)


@kernel
def remember(
    memories: Memories,
    blocks: Matrix,
    arm: int,
    reward: float,
    waiting: float,
    low: float,
    span: float,
) -> bool:
    """Add a reward, with `waiting` pulls of its arm still open. True if the arm has changed."""
    memory = memories[arm]
    fade = 1 / (1 + _BURSTS_REMEMBERED * memory.burst)
    memory.peak = max(waiting + 1, memory.peak - fade * (memory.peak - waiting))
    memory.burst = max(memory.peak - waiting, memory.burst * (1 - fade))

    memory.count += 1
    memory.since += 1
    step = reward - memory.mean
    memory.mean += step / memory.count
    memory.spread += abs(step * (reward - memory.mean))

    for level in range(LEVELS):
        size = _SHORTEST << level
        blocks[arm, level] += reward
        if int(memory.since) % size == 0:
            total, blocks[arm, level] = blocks[arm, level], 0.0
            if _differs(memory, size, total, low, span):
                memory.spread *= size / memory.count
                memory.count, memory.mean, memory.since = size, total / size, 0
                blocks[arm, :] = 0
                return True
    return False
