"""Rounds that end without feedback of their own: by their deadline, or cancelled."""

from itertools import groupby
from typing import Literal

from regretless.inputs.batch import Batch
from regretless.learners.kinds import Caveat
from regretless.limits import UNLIMITED
from regretless.sessions.state import rewards
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.rewards import Rewarded
from regretless.sessions.state.session import Session


def pass_deadlines(session: Session, now: float, most: int) -> list[OpenRound]:
    """End up to `most` rounds whose wait is over, in deadline order, and return them."""
    due = session.open.take_due(now, most)
    for teaches, group in groupby(due, lambda opened: opened.default_reward is not None):
        if teaches:
            rounds = [_at_deadline(session, opened) for opened in group]
            rewards.learn(session, rewards.as_batch(Rewarded._fields, rounds), now, UNLIMITED)
        else:
            drop(session, "expire", [opened.id for opened in group], now)
    return due


def _at_deadline(session: Session, opened: OpenRound) -> Rewarded:
    if opened.held is not None:
        return rewards.settled(session, opened, opened.held, "reward")
    return rewards.settled(session, opened, (opened.default_reward or 0.0, None), "default")


def drop(session: Session, verb: Literal["expire", "cancel"], ids: list[str], now: float) -> None:
    """Close these rounds, where they are open, and learn nothing."""
    closed = [opened for opened in map(session.open.get, ids) if opened is not None]
    if not closed:
        return
    for opened in closed:
        session.open.close(opened)
    if verb == "expire":
        session.totals.expired += len(closed)
    else:
        session.totals.cancelled += len(closed)
    session.note(Caveat.UNANSWERED)
    session.log(verb, now, Batch(len(closed), {"id": [opened.id for opened in closed]}))
