"""The arms' mean rewards, compared like with like while the level of all rewards moves.

Rewards are gathered in short blocks. Each block is *standardised*: the odds of all its arms are
multiplied by one factor, so that its total is what the remembered means expect (Mantel and
Haenszel's weights). A sale or a quiet night then moves no arm's mean, whichever had the traffic.

Two tests watch the blocks. A likelihood ratio compares each arm's last 1, 2, 4, ... blocks with
its earlier ones, and if they differ only the later are remembered. A CUSUM notices when the level
shifts. That may be the leader's own change, since it has most of the pulls, so it raises an *alert*
during which the rivals are tried more.

Kernels work on rewards scaled to [0, 1]. What is stored is in the user's units.
"""

from math import copysign, exp, log, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.auto_bandit.beliefs import posteriors
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import (
    Floats,
    Matrix,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)

# spread is the sum of squared distances from the mean. blocks counts those in its windows.
MEMORY = record("count", "mean", "spread", "blocks")
SAMPLE = record("weight", "squared_weights", "mean", "spread")  # Welford's, with weights
WINDOW = record("count", "total")
# Rewards may come sorted, by arm or by size, so a block ends only once they have been mixed: the
# arm has switched, and the reward has turned from rising to falling or back, often enough.
MIXING = record("rows", "switches", "turns", "last_arm", "last_reward", "last_step")
# log_odds is the present level over the remembered one, a mean of `blocks`. rise and fall are the
# CUSUM. alert counts down in blocks, and habit is a fading count of shifts that changed no arm.
LEVEL = record("log_odds", "blocks", "rise", "fall", "alert", "habit")
COUNTS = record("changes", "shifts")
Memories = Annotated[Any, MEMORY]
Samples = Annotated[Any, SAMPLE]
Windows = Annotated[Any, WINDOW]
Mixing = Annotated[Any, MIXING]
Level = Annotated[Any, LEVEL]
Counts = Annotated[Any, COUNTS]

_WINDOWS = 12
_FEWEST_ROWS, _FEWEST_TURNS = 64, 10
_CHANGE = 8.0  # the log likelihood ratio that counts as a change, plus the log of the arms
_SUSPECTED = 4.0  # how much less it takes during a full alert
_SLACK, _SHIFT = 0.75, 8.0  # the CUSUM's, in standard deviations of a block
_LEVEL_MEMORY, _ALERT_BLOCKS, _HABIT_KEPT = 64, 12, 0.995
_HINT = 25.0  # a log without probabilities may be biased, so it counts as this many clicks at most
_EDGE = 1e-9


class Moments(NamedTuple):
    """For each arm."""

    counts: Floats
    means: Floats
    spreads: Floats


class ArmMeans(Stateful):
    memories: Memories
    block: Samples
    hints: Samples
    windows: Windows  # `_WINDOWS` for each arm in turn
    mixing: Mixing
    level: Level
    counts: Counts

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "memories": Slot((shape.choices,), MEMORY),
            "block": Slot((shape.choices,), SAMPLE, optional=True),
            "hints": Slot((shape.choices,), SAMPLE, optional=True),
            "windows": Slot((shape.choices * _WINDOWS,), WINDOW, optional=True),
            "mixing": Slot((1,), MIXING, optional=True),
            "level": Slot((1,), LEVEL, optional=True),
            "counts": Slot((1,), COUNTS),
        }

    def add(self, arm: int, reward: float, weight: float, low: float, span: float) -> None:
        """`weight` is in inverse proportion to the pull's probability, where that varies."""
        if _gather(self.block, self.mixing, arm, reward, weight):
            changes = self.counts["changes"].item()
            _close(self.memories, self.block, self.windows, self.level, self.counts, low, span)
            self.block[:] = 0
            if self.counts["changes"].item() > changes:
                self.hints[:] = 0

    def add_hint(self, arm: int, reward: float) -> None:
        """Add a pull that may not have been drawn at random."""
        _include(self.hints, arm, reward, 1.0)

    def clear(self) -> None:
        for array in (self.memories, self.block, self.hints, self.windows, self.mixing, self.level):
            array[:] = 0

    def believe(self, beliefs: Matrix, low: float, span: float) -> float:
        """Fill in the arms' Beta parameters. Returns how alert to be, from 0 to 1."""
        return _believe(beliefs, self.memories, self.block, self.hints, self.level, low, span)

    def present(self, low: float, span: float) -> list[float | None]:
        """Each arm's mean at the present level, or None if it has no reward."""
        counts, means = _present(self.memories, self.block, self.hints, self.level, low, span)
        return [mean if n else None for n, mean in zip(counts, means.tolist(), strict=True)]

    def restored(self) -> None:
        for array in self.state().values():
            if np.abs(array).max(initial=0) > 1e90:
                raise ValueError("the arms' means hold a number that learning cannot reach")
        amounts = [self.memories[name] for name in ("count", "spread", "blocks")]
        for samples in (self.block, self.hints):
            amounts += [samples[name] for name in ("weight", "squared_weights", "spread")]
        amounts += [self.windows["count"], self.counts.view(float)]
        amounts += [self.level[name] for name in ("blocks", "alert", "habit")]
        if (
            any((amount < 0).any() for amount in amounts)
            or self.memories["blocks"].max(initial=0) > 2**53
            or abs(self.level["log_odds"].item()) > 100
            or np.abs(self.memories["mean"]).max(initial=0) > 2 * MAX_MAGNITUDE
        ):
            raise ValueError("the arms' means are impossible")


@kernel
def _include(samples: Samples, arm: int, reward: float, weight: float) -> None:
    sample = samples[arm]
    sample.weight += weight
    sample.squared_weights += weight * weight
    step = reward - sample.mean
    sample.mean += step * weight / sample.weight
    sample.spread += abs(weight * step * (reward - sample.mean))


@kernel
def _gather(block: Samples, mixing: Mixing, arm: int, reward: float, weight: float) -> bool:
    """Add a reward to the block. True if that ends it."""
    _include(block, arm, reward, weight)
    seen = mixing[0]
    seen.rows += 1
    seen.switches += arm != seen.last_arm
    if reward != seen.last_reward:
        step = copysign(1.0, reward - seen.last_reward)
        seen.turns += step != seen.last_step
        seen.last_step = step
    seen.last_arm, seen.last_reward = arm, reward
    if seen.rows < _FEWEST_ROWS or min(seen.switches, seen.turns) < _FEWEST_TURNS:
        return False
    if seen.last_step < 0:  # successes are often told first, and their failures belong with them
        return False
    seen.rows = seen.switches = seen.turns = 0.0
    return True


@subroutine
def _inside(mean: float) -> float:
    return min(max(mean, _EDGE), 1 - _EDGE)


@subroutine
def _shifted(mean: float, log_odds: float) -> float:
    raised = mean * exp(log_odds)
    return raised / (raised + (1 - mean))


@subroutine
def _divergence(p: float, q: float) -> float:
    p, q = _inside(p), _inside(q)
    return max(0.0, p * log(p / q) + (1 - p) * log((1 - p) / (1 - q)))


@subroutine
def _dispersion(moments: Moments) -> float:
    """The rewards' variance, as a share of what clicks with the same means would have."""
    spread = widest = 0.25
    for j in range(len(moments.counts)):
        spread += moments.spreads[j]
        widest += max(0.0, moments.counts[j] - 1) * moments.means[j] * (1 - moments.means[j])
    return min(1.0, spread / widest)


@allocating_subroutine
def _remembered(memories: Memories, low: float, span: float) -> Moments:
    moments = Moments(np.empty(len(memories)), np.empty(len(memories)), np.empty(len(memories)))
    for j in range(len(memories)):
        moments.counts[j] = memories[j].count
        moments.means[j] = min(1.0, max(0.0, (memories[j].mean - low) / span))
        moments.spreads[j] = min(memories[j].count, memories[j].spread / span / span)
    return moments


@allocating_subroutine
def _sampled(samples: Samples, low: float, span: float) -> Moments:
    """A weighted sample counts as its effective size."""
    moments = Moments(np.zeros(len(samples)), np.zeros(len(samples)), np.zeros(len(samples)))
    for j in range(len(samples)):
        sample = samples[j]
        if sample.weight > 0 and sample.squared_weights > 0:
            count = moments.counts[j] = min(2.0**53, sample.weight**2 / sample.squared_weights)
            moments.means[j] = min(1.0, max(0.0, (sample.mean - low) / span))
            moments.spreads[j] = count * min(1.0, sample.spread / sample.weight / span / span)
    return moments


@allocating_subroutine
def _standardise(sample: Moments, known: Moments, log_odds: float) -> tuple[float, float]:
    """Bring a sample to the level of what is `known`, keeping how much it says of each arm.

    Returns the log odds of its own level, and its standard score against the level `log_odds`.
    """
    size = total = expected = known_size = 0.0
    for j in range(len(known.counts)):
        size += sample.counts[j]
        known_size += known.counts[j]
    if size == 0 or known_size == 0:
        return 0.0, 0.0
    wins, losses = posteriors(known.counts, known.means, known.spreads)
    for j in range(len(known.counts)):
        total += sample.counts[j] * sample.means[j]
        expected += sample.counts[j] * wins[j] / (wins[j] + losses[j])
    reference, dispersion = _inside(expected / size), _dispersion(known)
    foreseen = _inside(_shifted(reference, log_odds))
    prior = dispersion / min(foreseen, 1 - foreseen)  # one click's worth
    mean = _inside((total + prior * foreseen) / (size + prior))
    per_win, per_loss = (1 - mean) / (1 - reference), mean / reference
    for j in range(len(known.counts)):
        count, own = sample.counts[j], sample.means[j]
        if count > 0:
            weight = own * per_win + (1 - own) * per_loss
            sample.counts[j], sample.means[j] = count * weight, own * per_win / weight
            sample.spreads[j] *= per_win * per_loss / weight
    score = sqrt(2 * size * _divergence(total / size, foreseen) / dispersion)
    return log(per_loss / per_win), copysign(score, total / size - foreseen)


@subroutine
def _merge(known: Moments, sample: Moments) -> None:
    for j in range(len(known.counts)):
        if sample.counts[j] > 0:
            count, step = known.counts[j] + sample.counts[j], sample.means[j] - known.means[j]
            between = step * step * known.counts[j] * sample.counts[j] / count
            known.spreads[j] += sample.spreads[j] + between
            known.means[j] = min(1.0, known.means[j] + step * sample.counts[j] / count)
            known.counts[j] = count


@allocating_subroutine
def _combined(
    memories: Memories, block: Samples, hints: Samples, log_odds: float, low: float, span: float
) -> tuple[Moments, float]:
    """All that is known of the arms, and the standard score of the unfinished block."""
    known, latest = _remembered(memories, low, span), _sampled(block, low, span)
    _, score = _standardise(latest, known, log_odds)
    _merge(known, latest)
    hinted = _sampled(hints, low, span)
    _standardise(hinted, known, 0.0)
    dispersion = _dispersion(hinted)
    for j in range(len(hints)):
        variance = max(hinted.means[j] * (1 - hinted.means[j]), _EDGE)
        kept = min(1.0, _HINT * dispersion / max(hinted.counts[j] * variance, _EDGE))
        hinted.counts[j] *= kept
        hinted.spreads[j] *= kept
    _merge(known, hinted)
    return known, score


@kernel
def _believe(
    beliefs: Matrix,
    memories: Memories,
    block: Samples,
    hints: Samples,
    level: Level,
    low: float,
    span: float,
) -> float:
    now = level[0]
    known, score = _combined(memories, block, hints, now.log_odds, low, span)
    wins, losses = posteriors(known.counts, known.means, known.spreads)
    for j in range(len(memories)):
        beliefs[0, j], beliefs[1, j] = min(wins[j], 1e16), min(losses[j], 1e16)
    # A leader that stops paying altogether keeps its block from ending.
    if now.alert > 0 or score < 2 - _SHIFT:
        return float(1 / max(1.0, now.habit))
    return 0.0


@kernel
def _present(
    memories: Memories, block: Samples, hints: Samples, level: Level, low: float, span: float
) -> tuple[Floats, Floats]:
    known, _ = _combined(memories, block, hints, level[0].log_odds, low, span)
    for j in range(len(memories)):
        known.means[j] = low + span * _shifted(known.means[j], level[0].log_odds)
    return known.counts, known.means


@subroutine
def _follow_level(now: Any, log_odds: float, score: float) -> bool:
    """Take in a block's level. True if the level has shifted."""
    now.rise, now.fall = max(0.0, now.rise + score - _SLACK), max(0.0, now.fall - score - _SLACK)
    now.alert, now.habit = max(0.0, now.alert - 1), now.habit * _HABIT_KEPT
    shifted = max(now.rise, now.fall) > _SHIFT
    if shifted:
        now.rise = now.fall = now.blocks = 0.0
        now.alert, now.habit = _ALERT_BLOCKS, now.habit + 1
    now.blocks = min(now.blocks + 1, _LEVEL_MEMORY)
    now.log_odds += (log_odds - now.log_odds) / now.blocks
    return bool(shifted)


@subroutine
def _change_evidence(known: Moments, arm: int, count: float, total: float) -> float:
    """The log likelihood ratio that an arm's latest `count` rewards have a mean of their own."""
    before, mean = known.counts[arm] - count, known.means[arm]
    excess = total - count * mean
    if before < 1 or abs(excess) <= 1 or not 0 < mean < 1:  # one outlier is no change
        return 0.0
    excess -= copysign(1.0, excess)
    ratio = count * _divergence(mean + excess / count, mean)
    ratio += before * _divergence(mean - excess / before, mean)
    variance = known.spreads[arm] / known.counts[arm]
    return float(ratio / min(1.0, max(variance / (mean * (1 - mean)), _EDGE)))


@subroutine
def _restart_windows(memories: Memories, windows: Windows, arm: int) -> None:
    memories[arm].blocks = 0.0
    for k in range(arm * _WINDOWS, (arm + 1) * _WINDOWS):
        windows[k].count = windows[k].total = 0.0


@kernel
def _close(
    memories: Memories,
    block: Samples,
    windows: Windows,
    level: Level,
    counts: Counts,
    low: float,
    span: float,
) -> None:
    """Remember a finished block, and look for changes."""
    known, latest = _remembered(memories, low, span), _sampled(block, low, span)
    log_odds, score = _standardise(latest, known, level[0].log_odds)
    if _follow_level(level[0], log_odds, score):
        counts[0].shifts += 1
        for j in range(len(memories)):  # so that the windows begin where an arm may have changed
            _restart_windows(memories, windows, j)
    needed = _CHANGE + log(len(memories))
    needed -= _SUSPECTED / max(1.0, level[0].habit) if level[0].alert > 0 else 0.0
    _merge(known, latest)
    for j in range(len(memories)):
        if latest.counts[j] == 0:
            continue
        memory, first = memories[j], j * _WINDOWS
        memory.count, memory.mean = known.counts[j], low + span * known.means[j]
        memory.spread = span * span * known.spreads[j]
        memory.blocks += 1
        for k in range(_WINDOWS):
            window = windows[first + k]
            window.count += latest.counts[j]
            window.total += latest.counts[j] * (low + span * latest.means[j])
            if int(memory.blocks) % (1 << k):
                continue
            count, total = window.count, (window.total - window.count * low) / span
            window.count = window.total = 0.0
            if _change_evidence(known, j, count, total) > needed:
                memory.spread *= count / memory.count
                memory.count = count
                memory.mean = low + span * min(1.0, max(0.0, total / count))
                _restart_windows(memories, windows, j)
                counts[0].changes += 1
                level[0].habit = 0.0
                break
