"""Holding a round's rewards and learning from them, whether they come from a call or the log."""

from itertools import groupby
from math import prod
from typing import Any, Literal, NamedTuple, Self

from regretless.errors import Invalid, show
from regretless.features.values import describe, is_number, not_a_number
from regretless.limits import UNLIMITED
from regretless.session.call import Answers, Call, Plan, as_batch
from regretless.session.ranker.rankings import Held, OpenRanking, RankingSession, Request
from regretless.session.ranker.ranks import read_requests


class Ranked(NamedTuple):
    """A ranker's whole round, as it is logged. `source` is "default" if no slot got a reward."""

    id: str
    opened_at: float
    x: Any
    candidates: list[dict[str, Any]]
    slots: Any
    shown: list[int]
    probabilities: list[float]
    rewards: Held
    source: Literal["reward", "default"]

    @property
    def probability(self) -> float:
        """Of the whole slate."""
        return prod(self.probabilities)

    @property
    def reward(self) -> float:
        """The sum over the slots that have one."""
        return sum(filter(None, self.rewards), 0.0)


class Holding(NamedTuple):
    """An open round's feedback so far, as it is logged."""

    id: str
    rewards: Held | None
    active: bool


class Recorder:
    """Changes rounds one at a time. On leaving, it logs each run of like changes as one event."""

    def __init__(self, session: RankingSession, now: float) -> None:
        self._session, self._now = session, now
        self._rows: list[Ranked | Holding] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        later = sum(isinstance(row, Ranked) for row in self._rows)
        for shape, run in groupby(self._rows, type):
            rows = list(run)
            batch = as_batch(rows[0]._fields, rows)
            self._session.log("reward" if shape is Ranked else "hold", self._now, batch, later)
            later -= batch.count if shape is Ranked else 0

    def hold(self, opened: OpenRanking, held: Held | None, active: bool) -> None:
        opened.held = held
        if active:
            self._session.activate(opened)
        self._rows.append(Holding(opened.id, held, active))

    def settle(self, opened: OpenRanking, held: Held | None) -> None:
        """Learn from an open round. The slots that have no reward get its default."""
        given = held or [None] * len(opened.shown)
        rewards = [opened.default_reward if reward is None else reward for reward in given]
        asked, drawn = opened.request(), (opened.shown, opened.probabilities)
        source: Any = "default" if held is None else "reward"
        done = Ranked(opened.id, opened.opened_at, *asked, *drawn, rewards, source)
        self.learn(done, self._session.read(*asked, 0, UNLIMITED))

    def learn(self, done: Ranked, request: Request) -> None:
        session, (offer, layout) = self._session, request
        if (opened := session.open.get(done.id)) is not None:
            session.activate(opened)
            session.open.close(opened)
            weight, number, ticket = opened.baseline_weight, opened.number, opened.ticket
        else:  # a fork that begins after the round was opened
            weight = layout.baseline_weight(done.shown, done.probabilities)
            number = session.learner.issue(weight, layout.size)
            ticket = session.reporter.issue(layout.uniform_weight(done.shown, done.probabilities))
        if None in done.rewards:  # it cannot be weighed against other slates
            session.reporter.abandon(ticket)
            ticket = b""
        for _ in session.learning_runs(1, self._now):
            session.learner.learn(offer, done.shown, done.rewards, weight, number)
            session.totals.reward += done.reward
            session.reporter.record(done.reward, ticket)
        self._rows.append(done)


def check_logged_rewards(session: RankingSession, call: Call) -> Plan:
    rows = zip(*map(call.batch.cells, Ranked._fields), strict=True)
    rounds = list(map(Ranked._make, rows))
    if not call.accepted:  # a fork may have another range, or corrected rewards
        for row, done in enumerate(rounds):
            rewards = checked_rewards(session, done.rewards, len(done.shown), row)
            rounds[row] = done._replace(rewards=rewards)
    requests = read_requests(session, call.batch, call.limits)

    def learn() -> Answers:
        with Recorder(session, call.now) as recorder:
            for done, request in zip(rounds, requests, strict=True):
                recorder.learn(done, request)
                if call.counters is not None:
                    call.counters.append(session.counter())
        return {}

    return Plan(learn)


def check_logged_holds(session: RankingSession, call: Call) -> Plan:
    holds = []
    rows = zip(*map(call.batch.cells, Holding._fields), strict=True)
    for row, (round_id, held, active) in enumerate(rows):
        if (opened := session.open.get(round_id)) is not None:
            if held is not None and not call.accepted:
                held = checked_rewards(session, held, len(opened.shown), row)
            holds.append((opened, held, active))

    def hold() -> Answers:
        with Recorder(session, call.now) as recorder:
            for each in holds:
                recorder.hold(*each)
        return {}

    return Plan(hold)


def checked_rewards(session: RankingSession, rewards: Any, slots: int, row: int) -> Held:
    if not isinstance(rewards, list) or len(rewards) != slots:
        raise Invalid(
            f"rewards must be a list of {slots}, one for each slot, not {describe(rewards)}.",
            row=row,
        )
    if rewards.count(None) == slots:
        raise Invalid("rewards holds only nulls; send a reward, or cancel the round.", row=row)
    return [
        None if reward is None else checked(session, reward, f"rewards[{slot}]", row)
        for slot, reward in enumerate(rewards)
    ]


def checked(session: RankingSession, reward: Any, field: str, row: int) -> float:
    low, high = session.reward_range
    if not is_number(reward):
        raise not_a_number(field, reward, row)
    if not low <= reward <= high:
        raise Invalid(
            f"{field} is {show(reward)}, outside [{low:g}, {high:g}]; params.reward_range sets "
            "what is allowed.",
            row=row,
        )
    return float(reward)
