"""Scoring a challenger against its source, round by round, for a test that is valid at any time.

Each round gives each side a lead over the other that is never below -`bound`. The sums of those
leads and of their squares are all that the test needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

from regretless.features.batch import Batch
from regretless.features.vocabulary import Vocabulary
from regretless.fields import OPENING_VERBS
from regretless.learners.base import Label
from regretless.limits import UNLIMITED, Limits
from regretless.session.base import Session
from regretless.session.events import Event, learned
from regretless.session.rewarded import RewardedSession

MISTAKES, REWARD = "mistakes", "negative_reward"

# An unbounded loss is measured against the typical loss of about this many rounds before it.
_SCALE_ROUNDS, _LARGEST_RELATIVE_LEAD, _LARGEST_SCALE_STEP = 100, 4.0, 20.0
# Cutting a weight only lowers a lead, so the test stays valid, and one huge weight cannot mute it.
_LARGEST_WEIGHT = 100.0


@dataclass(slots=True)
class Sums:
    """One side's totals. Its mean loss is `loss` over `weight`."""

    loss: float = 0.0
    weight: float = 0.0
    lead: float = 0.0
    squares: float = 0.0

    def add(self, loss: float, lead: float, weight: float = 1.0) -> None:
        self.loss += weight * loss
        self.weight += weight
        self.lead += lead
        self.squares += lead * lead


@dataclass(slots=True)
class Scores:
    """A comparison so far of a challenger with its source.

    measures: the challenger's and the source's. Nothing is scored unless they agree.
    labels: the source's, which its log refers to by index.
    since, latest: rounds opened before `since` are not scored; of the others, the last to open.
    unit: the width of the range of rewards.
    scale: the typical loss, where losses have no bound.
    told: the losses are those that the updates brought, not squared errors.
    """

    measures: tuple[str, str]
    labels: list[Label]
    since: float = 0.0
    latest: float = 0.0
    rounds: int = 0
    unit: float = 1.0
    scale: float = 0.0
    told: bool = False
    own: Sums = field(default_factory=Sums)
    source: Sums = field(default_factory=Sums)

    @property
    def measure(self) -> str | None:
        own, source = self.measures
        return own if own == source else None

    @property
    def relative(self) -> bool:
        return self.measure not in (MISTAKES, REWARD)

    @property
    def bound(self) -> float:
        return _LARGEST_RELATIVE_LEAD if self.relative else 1.0

    def mirrored(self, labels: list[Label], now: float) -> "Scores":
        """For when the two change places. Estimates begin again, as the other one now draws."""
        own, source = self.measures
        if self.measure == REWARD:
            return Scores((source, own), labels, now)
        return replace(
            self, measures=(source, own), labels=labels, own=self.source, source=self.own
        )


class Scoreboard:
    """Replays a source's events in its challenger, and adds what each served to `scores`."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self._measure = scores.measure
        self._labels = Vocabulary(scores.labels, growing=True)
        scores.labels = self._labels.values

    def note_labels(self, event: Event) -> None:
        """Take in the classes that an event, as its source logged it, gave that source."""
        if self._measure == MISTAKES and event.verb == "labels":
            for label in self._labels.lacking(event.batch.cells("add")[0]):
                self._labels.add(label)
        elif self._measure == MISTAKES and learned(event):
            labels = self._labels
            if None in map(labels.find, event.batch.cells("y")):
                for label in labels.classes(event.batch, UNLIMITED).new.values():
                    labels.add(label)

    def replay(self, session: Session, event: Event, limits: Limits) -> None:
        if self._measure == REWARD:
            session.replay(self._off_policy(cast(RewardedSession, session), event, limits), limits)
            return
        session.replay(event, limits)
        if self._measure is not None and learned(event):
            own, source = session.events[-1].batch, event.batch
            ours, theirs = self.losses(own, session.choices), self.losses(source, self._labels)
            for row in self.scored_rows(event):
                self.add(ours[row], theirs[row])

    def scored_rows(self, event: Event) -> Iterator[int]:
        """Those rows of a learning event whose rounds opened since the comparison began."""
        scores = self.scores
        for row, opened_at in enumerate(event.batch.cells("opened_at")):
            opened_at = event.time if opened_at is None else opened_at
            if opened_at >= scores.since:
                scores.latest = max(scores.latest, opened_at)
                yield row

    def losses(self, batch: Batch, labels: Vocabulary) -> list[Any]:
        """The loss of what was served in each logged round, by the labels of that log."""
        if "prediction" not in batch.columns:
            self.scores.told = True
            return batch.cells("loss")
        served = zip(batch.cells("prediction"), batch.cells("y"), strict=True)
        if self._measure == MISTAKES:
            return [index != labels.find(y) for index, y in served]
        return [(value - y) * (value - y) for value, y in served]

    def add(self, ours: float, theirs: float) -> None:
        scores, lead = self.scores, theirs - ours
        scores.rounds += 1
        if self._measure != MISTAKES:
            scale, size, most = scores.scale, (abs(ours) + abs(theirs)) / 2, _LARGEST_RELATIVE_LEAD
            if scale:
                lead, size = (
                    max(-most, min(lead / scale, most)),
                    min(size, _LARGEST_SCALE_STEP * scale),
                )
            else:
                lead = 0.0
            scores.scale += (size - scale) / min(scores.rounds, _SCALE_ROUNDS)
        scores.own.add(ours, lead)
        scores.source.add(theirs, -lead)

    def _off_policy(self, session: RewardedSession, event: Event, limits: Limits) -> Event:
        """Give an opening its importance weights, or score the rounds that a reward ends.

        For a reward r in [0, 1] and a weight w, (w - 1) r estimates the challenger's lead and
        (w - 1) (1 - r) the source's. Each is at least -1, and errs only downwards where the
        challenger would choose what the source never draws.
        """
        batch, scores = event.batch, self.scores
        if event.verb in OPENING_VERBS:
            weights = {"importance": session.importance(event, limits)}
            return event._replace(batch=Batch(batch.count, batch.columns | weights))
        if learned(event):
            (low, high), ids, earned = (
                session.reward_limits,
                batch.cells("id"),
                session.earned(event),
            )
            scores.unit = high - low
            for row in self.scored_rows(event):
                opened, reward = session.open.get(ids[row]), earned[row]
                if opened is not None and opened.importance is not None and reward is not None:
                    share = min(max((reward - low) / scores.unit, 0.0), 1.0)  # a range may yet grow
                    excess = min(opened.importance, _LARGEST_WEIGHT) - 1
                    scores.own.add(-reward, excess * share, opened.importance)
                    scores.source.add(-reward, excess * (1 - share))
                    scores.rounds += 1
        return event
