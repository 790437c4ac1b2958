"""A test that names the best arm, and may be read after every round.

It keeps the bets of `numerics.betting` for each pair of arms. An arm is the winner once its wealth
against every other has reached the number of arms over the risk.

Where only successes are reported, centred bets would compare the sizes of those alone. So once
pulls go unanswered it also keeps bets centred on 0, to which a pull left out is the same as a
reward of 0. They decide for as long as that *silence* lasts.

What a pull tells the test, its *chances*, is a list of numbers in one of three forms:

- arm, probability, ...: the distribution, which did not depend on a context;
- arm, floor, ..., and then the pulled arm's probability: it may have;
- that probability alone, for a pull randomised elsewhere. The floors are then half of the least
  probabilities that such pulls have had, or have left for the other arms, so far.
"""

from math import copysign, inf, log
from typing import Annotated, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from regretless.learners.bandits.fence import Fence
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.anytime import RISK
from regretless.numerics.betting import BOLDNESS, bet, reaches
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel, record

TICKET_ARMS = 16  # the most arms whose probabilities an open pull keeps
PAIRED_ARMS = 32  # with more, only the most pulled arm is tested against the rest

# mean and count are of the latest rewards. Those of a batch of pulls may come sorted by arm, so the
# centre in use is kept until one comes from a pull after the first `opened`.
CENTRE = record("mean", "count", "in_use", "opened", "rewards_since", "batches")
# Of the pulls randomised elsewhere. surprise is minus the log probability of the present run of one
# arm, and distrust counts down the switches of arm since a run was too long to be random.
LOG = record("pulls", "last_arm", "surprise", "distrust")
LOGGED = record("least_probability", "last_pull")
# Of the same pulls' rewards: streak counts the latest rises, or as a negative the latest falls.
ORDER = record("last", "streak", "turned")
Order = Annotated[Any, ORDER]
Centre = Annotated[Any, CENTRE]
Log = Annotated[Any, LOG]
Logged = Annotated[Any, LOGGED]

_CENTRE_MEMORY, _CENTRE_KNOWN = 200, 32
_HEADROOM = 20.0  # wealth stops at e^20 times the goal, so a winner that falls behind soon goes
# An arm becomes the one tested by passing the last one's pulls by a quarter. 2^53 pulls allow
# fewer such changes than this, and the risk is shared between them.
_LEAD, _MOST_CHANGES = 1.25, 200
_NOT_RANDOM, _TRUSTED_AFTER = 25.0, 32
_SORTED_STREAK = 10  # by chance, fewer than one reward in ten million ends such a streak
_WITHDRAWN = 10.0  # an arm that has missed this many expected pulls in a log is no longer in it
_WIDENED = 3.0  # a fence that grows so much at once has admitted what were outliers
_BURN_IN = 50  # the first logged pulls only show how low the probabilities go
_RAREST = 1e-30


def chances_to_keep(
    allowed: Ints, distribution: Floats, arm: int, salt: bytes, floor: float | None = None
) -> bytes:
    """A pull's chances, as float64s. `floor` is given where the context may have moved them."""
    seed = xxh3_64_intdigest(salt) if len(allowed) > TICKET_ARMS else 0
    if floor is None:
        return _thinned(allowed, distribution, arm, (seed >> 11) * 2.0**-53).tobytes()
    rivals = allowed[allowed != arm]
    if len(allowed) > TICKET_ARMS:  # each pair is as likely to be kept, whichever was pulled
        order = np.random.PCG64(seed).random_raw(len(rivals)).argsort(kind="stable")
        rivals = rivals[order[: TICKET_ARMS - 1]]
    floors = [number for one in (arm, *rivals.tolist()) for number in (one, floor)]
    return np.array([*floors, distribution[allowed.searchsorted(arm)]], np.float64).tobytes()


class WinnerTest(Stateful):
    """Without a `reward_range`, rewards are capped at the `Fence` as it stood before each."""

    tested: Ints  # the one arm that is tested, where there are too many for every pair; else -1
    wealth: Cube  # its logarithm, by arm, rival and bet
    beaten: Matrix
    silent_wealth: Cube  # the same two, with no rows until there has been silence
    silent_beaten: Matrix
    centre: Centre
    log: Log
    logged: Logged
    order: Order

    def __init__(self, reward_range: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.members["fence"] = self.fence = Fence()
        self._declared = reward_range
        self._unconfirmed = False
        self._tested, self._goal = -1, inf  # see `_aim`

    def layout(self, shape: Shape) -> dict[str, Slot]:
        arms = shape.choices
        rows = arms if arms <= PAIRED_ARMS else 1
        return {
            "tested": Slot((1,), np.int64, fill=-1, optional=True),
            "wealth": Slot((rows, arms, len(BOLDNESS)), optional=True),
            "beaten": Slot((rows, arms), optional=True),
            "silent_wealth": Slot((rows, arms, len(BOLDNESS)), grows=True, optional=True),
            "silent_beaten": Slot((rows, arms), grows=True, optional=True),
            "centre": Slot((1,), CENTRE, optional=True),
            "log": Slot((1,), LOG, optional=True),
            "logged": Slot((arms,), LOGGED, grows=True, optional=True),
            "order": Slot((1,), ORDER, optional=True),
        }

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        if len(self.silent_wealth):
            self._begin_silent_bets()
        if shape.choices > PAIRED_ARMS and self._tested < 0:
            self._test(0)
        self._aim()

    def observe(
        self,
        arm: int,
        reward: float,
        chances: bytes,
        silence: bool = False,
        number: float = inf,
        opened: float = 0.0,
    ) -> None:
        """Settle the bets on one pull. One with no `chances` only teaches the rewards' scale.

        number, opened: this pull's place among the session's own, and how many there have been.
        """
        low, high = self._declared or self.fence.limits
        capped = reward if self._declared else self.fence.add(reward)
        lowest, highest = self._declared or self.fence.limits
        centre = _follow_centre(self.centre, number, opened, capped, lowest, highest)
        if silence and not len(self.silent_wealth):
            self._begin_silent_bets()
        kept = np.frombuffer(bytearray(chances), float, len(chances) // 8)
        if len(kept) == 1:
            self.extend("logged", self.shape.choices)
            mixed = _follow_order(self.order, reward, self.log.item()[0] == 0)
            kept = _logged_chances(self.log, self.logged, arm, kept.item())
            kept = kept if mixed else kept[:0]
            self._aim()
        if len(kept):
            most = self._goal + _HEADROOM
            _settle(self.wealth, self._tested, arm, reward, kept, low, centre, high, most)
            if len(self.silent_wealth):
                zero = low if self._declared and low > 0 else 0.0
                scale = min(low, zero), zero, high
                _settle(self.silent_wealth, self._tested, arm, reward, kept, *scale, most)
            self._unconfirmed = True
        if highest - lowest > _WIDENED * (high - low):
            self._forfeit()
        elif high - low > _WIDENED * (highest - lowest):
            self._rebalance()

    @property
    def distrusts_log(self) -> bool:
        """Whether the latest pulls randomised elsewhere seem sorted, by arm or by reward."""
        (pulls, _, _, distrust), (_, streak, turned) = self.log.item(), self.order.item()
        by_reward = abs(streak) >= _SORTED_STREAK or (streak and not turned and pulls > _BURN_IN)
        return bool(distrust > 0 or by_reward)

    def follow(self, arm: int, pulls: Floats) -> None:
        """Start afresh on `arm`, just pulled, if it is now clearly the favourite of many."""
        if self._tested >= 0 and pulls[arm] > _LEAD * pulls[self._tested]:
            self._test(arm)

    def confirm(self) -> None:
        """Remember which bets have reached the goal. Call it only when no pull is overdue."""
        if self._unconfirmed:
            _judge(self.wealth, self.beaten, self._goal)
            if len(self.silent_wealth):
                _judge(self.silent_wealth, self.silent_beaten, self._goal)
            self._unconfirmed = False

    def winner(self, active: Ints, silence: bool = False, confirmed: bool = False) -> int | None:
        """The arm that has beaten every other in `active`, by the bets as they now stand."""
        wealth, beaten = self.wealth, self.beaten
        if silence and len(self.silent_wealth):
            wealth, beaten = self.silent_wealth, self.silent_beaten
        if not confirmed:
            _judge(wealth, beaten := beaten.copy(), self._goal)
        if self._tested < 0:
            arms, wins = active, beaten[np.ix_(active, active)].sum(axis=1)
        else:
            arms, wins = active[active == self._tested], beaten[:, active].sum(axis=1)
        won = [int(arm) for arm, n in zip(arms, wins, strict=False) if n == len(active) - 1 > 0]
        return won[0] if won else None

    def restored(self) -> None:
        arms = self.shape.choices
        self._aim()
        if not (
            (0 <= self._tested < arms if arms > PAIRED_ARMS else self._tested == -1)
            and len(self.silent_beaten) == len(self.silent_wealth) in (0, len(self.wealth))
            and all((wealth <= 100).all() for wealth in (self.wealth, self.silent_wealth))
            and (self.logged["least_probability"] <= 1).all()
            and self.centre["count"].item() >= 0
            and 0 <= self.log["pulls"].item() <= 2**53
            and all(np.isin(beaten, (0, 1)).all() for beaten in (self.beaten, self.silent_beaten))
        ):
            raise ValueError("the report's test of the winner is impossible")
        self._unconfirmed = True

    def _aim(self) -> None:
        """Work out the arm tested and the log of the wealth that wins, which every pull needs."""
        self._tested = int(self.tested.item())
        risk = RISK / 2 if self.log.item()[0] else RISK  # a log's floors are only estimates
        self._goal = log((max(1, self.shape.choices) if self._tested < 0 else _MOST_CHANGES) / risk)

    def _test(self, arm: int) -> None:
        self.tested[0] = arm
        self._aim()
        for array in (self.wealth, self.beaten, self.silent_wealth, self.silent_beaten):
            array[:] = 0

    def _forfeit(self) -> None:
        """Give up what was won under far tighter caps, which may have favoured another arm."""
        for wealth in (self.wealth, self.silent_wealth):
            np.minimum(wealth, 0, out=wealth)
        self.beaten[:], self.silent_beaten[:] = 0, 0

    def _rebalance(self) -> None:
        """Share each pair's wealth evenly again, since wild rewards ruin the bolder bets."""
        for wealth in (self.wealth, self.silent_wealth):
            wealth[:] = np.logaddexp.reduce(wealth, axis=2, keepdims=True) - log(len(BOLDNESS))

    def _begin_silent_bets(self) -> None:
        for name in ("silent_wealth", "silent_beaten"):
            self.extend(name, len(self.wealth))


@kernel
def _thinned(allowed: Ints, distribution: Floats, arm: int, uniform: float) -> Floats:
    """Every arm if they are few, else a systematic sample that includes the one pulled.

    The sample is evenly spaced points on the cumulative distribution, one of them at random in
    the pulled arm's share. Given the points, each is equally likely to be that one, so an arm's
    share of the points serves exactly as its probability.
    """
    kept = np.empty(2 * min(len(allowed), TICKET_ARMS))
    if len(allowed) <= TICKET_ARMS:
        for k in range(len(allowed)):
            kept[2 * k], kept[2 * k + 1] = allowed[k], distribution[k]
        return kept
    start = 0.0
    for k in range(len(allowed)):
        if allowed[k] == arm:
            start += uniform * distribution[k]
            break
        start += distribution[k]
    offset, cumulative, placed, size = start * TICKET_ARMS % 1.0, 0.0, 0, 0
    for k in range(len(allowed)):
        cumulative += distribution[k]
        before = placed
        while placed < TICKET_ARMS and offset + placed < cumulative * TICKET_ARMS:
            placed += 1
        if placed > before:
            kept[size], kept[size + 1] = allowed[k], (placed - before) / TICKET_ARMS
            size += 2
    return kept[:size]


@kernel
def _follow_centre(
    centre: Centre, number: float, opened: float, reward: float, low: float, high: float
) -> float:
    """Take in a reward, and return the centre for it, which was chosen before it was seen."""
    latest = centre[0]
    count = int(latest.count)
    if number > latest.opened:
        latest.opened, latest.rewards_since, latest.batches = opened, 0.0, latest.batches + 1
        latest.in_use = latest.mean
    elif count < _CENTRE_KNOWN or (latest.batches == 1 and count & (count - 1) == 0):
        latest.in_use = latest.mean  # with no earlier batch to go by, at every doubling
    if not low <= latest.mean <= high:  # an early outlier has only now been recognised
        latest.count = 0.0
    latest.rewards_since += 1
    latest.count = min(latest.count + 1, max(_CENTRE_MEMORY, latest.rewards_since))
    latest.mean += (reward - latest.mean) / latest.count
    return float(latest.in_use)


@kernel
def _follow_order(order: Order, reward: float, is_first: bool) -> bool:
    """Take in a logged reward. True if those before it did not seem sorted.

    In a sorted log the centre trails the rewards, so the bets would compare the arms' spreads.
    """
    so_far = order[0]
    mixed = so_far.turned and abs(so_far.streak) < _SORTED_STREAK
    if reward != so_far.last and not is_first:
        step = copysign(1.0, reward - so_far.last)
        if step * so_far.streak < 0:
            so_far.streak, so_far.turned = 0.0, 1.0
        so_far.streak += step
    so_far.last = reward
    return bool(mixed)


@kernel
def _logged_chances(state: Log, logged: Logged, arm: int, probability: float) -> Floats:
    """A logged pull's chances with floors, from those before it. Empty if it can say nothing."""
    kept, size = np.empty(2 * len(logged) + 1), 0
    if not 0 < probability < 1:
        return kept[:0]
    so_far, own = state[0], logged[arm]
    for j in range(len(logged) if so_far.distrust <= 0 else 0):
        least = logged[j].least_probability
        if least > 0 and (so_far.pulls - logged[j].last_pull) * least < _WITHDRAWN:
            kept[size], kept[size + 1] = j, least / 2
            size += 2
    kept[size] = probability
    # A context in which an arm is rare shows itself long before that arm is pulled in it.
    for k in range(0, size, 2):
        if kept[k] != arm:
            rival, left = logged[int(kept[k])], (1 - probability) / max(size // 2 - 1, 1)
            rival.least_probability = min(rival.least_probability, left)
    so_far.pulls += 1
    if arm != so_far.last_arm:
        so_far.surprise, so_far.distrust = 0.0, max(0.0, so_far.distrust - 1)
    so_far.last_arm, so_far.surprise = arm, so_far.surprise - log(max(probability, 0.01))
    if so_far.surprise > _NOT_RANDOM:
        so_far.distrust = _TRUSTED_AFTER
    if not 0 < own.least_probability <= probability:
        own.least_probability = probability
    own.last_pull = so_far.pulls
    return kept[: size + 1 if so_far.pulls > _BURN_IN else 0]


@kernel
def _settle(
    wealth: Cube,
    tested: int,
    arm: int,
    reward: float,
    kept: Floats,
    low: float,
    centre: float,
    high: float,
    most: float,
) -> None:
    centre = min(max(centre, low), high)
    unit = max(high - centre, centre - low)
    own = 0.0
    for k in range(0, len(kept) - 1, 2):
        if kept[k] == arm:
            own = kept[k + 1]
    has_floors = len(kept) % 2 == 1
    probability = kept[-1] if has_floors else own
    # A ticket may have come in an import.
    if not (unit > 1e-100 and _RAREST < min(own, probability) <= max(own, probability) <= 1):
        return
    outcome = (min(max(reward, low), high) - centre) / unit / probability
    above, below = (high - centre) / unit, (centre - low) / unit
    for k in range(0, len(kept) - 1, 2):
        theirs = kept[k + 1]
        if kept[k] == arm or not (0 <= kept[k] < wealth.shape[1] and _RAREST < theirs <= 1):
            continue
        rival = int(kept[k])
        # Floors say little of the usual probabilities, so those of an even split stand in.
        information = 1 / (len(kept) - 1) if has_floors else own * theirs / (own + theirs)
        if tested < 0 or tested == arm:
            pair = wealth[arm if tested < 0 else 0, rival]
            bet(pair, outcome, max(above / theirs, below / own), information, most)
        if tested < 0 or tested == rival:
            pair = wealth[rival if tested < 0 else 0, arm]
            bet(pair, -outcome, max(above / own, below / theirs), information, most)


@kernel
def _judge(wealth: Cube, beaten: Matrix, goal: float) -> None:
    """A rival is beaten once the mean wealth reaches the goal, until that is back under 1."""
    for row in range(wealth.shape[0]):
        for rival in range(wealth.shape[1]):
            beaten[row, rival] = reaches(wealth[row, rival], 0.0 if beaten[row, rival] else goal)
