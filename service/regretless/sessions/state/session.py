"""A session in memory: its learner, dictionaries, open rounds and counts. No I/O and no clock."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from regretless.errors import InvalidConfig
from regretless.inputs.batch import Batch
from regretless.inputs.features.named import key_bytes
from regretless.inputs.features.space import Encoded, FeatureSpace
from regretless.inputs.vocabulary import Vocabulary
from regretless.learners.base import Shape
from regretless.learners.kinds import Bandit, Caveat
from regretless.limits import Limits
from regretless.sessions.state.arm_sampler import ArmSampler
from regretless.sessions.state.config import Config, Terms
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.curve import Curve
from regretless.sessions.state.events import Event
from regretless.sessions.state.open_rounds import OpenRounds


@dataclass(slots=True)
class Totals:
    rounds: int = 0
    mistakes: int = 0
    reward: float = 0.0
    expired: int = 0
    cancelled: int = 0
    learned_at: float = 0.0


class Session:
    """The verbs check a whole batch, then change this, and leave what they did in `events`."""

    def __init__(self, config: Config, limits: Limits) -> None:
        self.config = config
        self.learner = config.learner(config.params, config.setup)
        self.labels = Vocabulary(config.setup.labels or (), growing=config.setup.labels is None)
        self.arms = Vocabulary(config.arms or ())
        self.retired: set[int] = set()
        self.space = FeatureSpace(config.features, config.needs, self.labels)
        self.open = OpenRounds()
        self.totals = Totals()
        self.curve = Curve()
        self.sampler = ArmSampler(config.seed)
        self.events: list[Event] = []
        self.check_terms(config.terms)
        self.terms = config.terms
        self._model_bytes = 0
        self.check_size(self.shape(), limits)
        self.reshape(self.shape())

    @property
    def nbytes(self) -> int:
        """Roughly the memory held, which is also about the size of a snapshot."""
        names = 0 if self.space.dictionary is None else self.space.dictionary.nbytes
        model = self._model_bytes - self.learner.spare_bytes
        return model + names + self.open.nbytes + self.curve.nbytes

    @property
    def slow(self) -> bool:
        """Whether even one round is too long for the event loop."""
        return getattr(self.learner, "slow", False) or self.learner.seconds_per_round() > 1e-3

    def counter(self) -> Counter:
        tally, totals, kind = self.learner.tally(), self.totals, self.learner.kind
        pending = len(self.open)
        return {
            "rounds": totals.rounds,
            "mistakes": totals.mistakes if kind == "classifier" else None,
            "model_errors": tally.model_errors,
            "loss": tally.loss,
            "reward": totals.reward if kind == "bandit" else None,
            "regret": tally.regret,
            "regret_kind": tally.regret_kind,
            "regret_against": tally.regret_against,
            "regret_interval": tally.regret_interval,
            "bound": tally.bound,
            "bound_on": tally.bound_on,
            "bound_status": tally.bound_status,
            "delay_penalty": tally.delay_penalty,
            "opened": totals.rounds + pending + totals.expired + totals.cancelled,
            "pending": pending,
            "expired": totals.expired,
            "cancelled": totals.cancelled,
        }

    def shape(self) -> Shape:
        return Shape(self.space.width, len(self.labels) + len(self.arms), self.space.intercept)

    def check_size(self, shape: Shape, limits: Limits, more_bytes: int = 0) -> None:
        names = 0 if self.space.dictionary is None else self.space.dictionary.nbytes
        limits.enforce(
            "max_model_bytes",
            self.learner.footprint(shape) + names + more_bytes,
            f"Bytes of a {self.config.algorithm} model with {shape.width:,} features",
            "Use fewer features, classes or arms, or a lighter algorithm",
        )

    def check_terms(self, terms: Terms) -> None:
        if terms.default_reward is None:
            return
        if not isinstance(self.learner, Bandit):
            raise InvalidConfig("feedback.default_reward is for bandits; leave it out.")
        low, high = self.learner.reward_range
        if not low <= terms.default_reward <= high:
            raise InvalidConfig(
                f"feedback.default_reward must lie in the reward range [{low:g}, {high:g}]."
            )

    def reshape(self, shape: Shape) -> None:
        self.learner.grow(shape)
        self._model_bytes = self.learner.footprint(shape)

    def admit(self, encoded: Encoded, limits: Limits, new_classes: int = 0) -> None:
        """The last check of a call that stores features, and its first change."""
        if encoded.widths or new_classes:
            shape = Shape(encoded.width, self.shape().choices + new_classes, encoded.intercept)
            self.check_size(shape, limits, sum(map(key_bytes, encoded.new_keys or ())))
            self.space.adopt(encoded)

    def widen(self, encoded: Encoded, row: int) -> None:
        """Give the learner the columns that this row brings, and none that later rows do."""
        if row in encoded.widths:
            self.reshape(Shape(encoded.widths[row], self.learner.shape.choices, encoded.intercept))

    def learning_runs(
        self,
        count: int,
        now: float,
        cuts: Collection[int] = (),
        counters: list[Counter] | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Split `count` rounds at `cuts` and at the curve's points, counting each run once done.

        With `counters`, every round is a run, and the counter after it is added there.
        """
        if counters is not None:
            cuts = range(count)
        totals, curve = self.totals, self.curve
        before = totals.rounds
        curve.make_room(before + count)
        marks = range(curve.stride - before % curve.stride, count, curve.stride)
        start = 0
        for stop in sorted({*marks, *cuts, count} - {0}) if count > 1 else (count,):
            yield start, stop
            totals.rounds, totals.learned_at, start = before + stop, now, stop
            if totals.rounds % curve.stride == 0:
                curve.add(now, self.counter())
            if counters is not None:
                counters.append(self.counter())

    def log(self, verb: str, now: float, batch: Batch, learned: int = 0) -> None:
        self.events.append(Event(verb, now, self.totals.rounds - learned, batch))

    def note(self, caveat: Caveat) -> None:
        if isinstance(self.learner, Bandit) and caveat not in self.learner.caveats:
            self.learner.caveats |= caveat
