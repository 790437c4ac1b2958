"""Changes to a living session: its arms, and its terms of feedback and history."""

from dataclasses import asdict

from pydantic import Field

from regretless.errors import InvalidConfig, WrongVerb, show
from regretless.inputs.batch import Batch
from regretless.inputs.vocabulary import Vocabulary
from regretless.learners.base import Listed
from regretless.learners.kinds import Caveat
from regretless.limits import Limits
from regretless.sessions.state.config import (
    FeedbackSpec,
    HistorySpec,
    Strict,
    Terms,
    default_wait,
    distinct,
    needs_explicit_wait,
)
from regretless.sessions.state.session import Session


class ArmsPatch(Strict):
    add: Listed[int | str] | None = Field(None, description="new arms, or retired ones to revive")
    retire: Listed[int | str] | None = Field(None, description="their open rounds still settle")


class SessionPatch(Strict):
    feedback: FeedbackSpec | None = None
    history: HistorySpec | None = None


def change_arms(session: Session, patch: ArmsPatch, now: float, limits: Limits) -> None:
    if session.learner.kind != "bandit":
        raise WrongVerb(f"{session.config.algorithm} is not a bandit, so it has no arms to change.")
    add = Vocabulary(distinct(tuple(patch.add or ()), "add", limits))
    retire = {session.arms.arm(arm, "retire") for arm in patch.retire or ()}
    for arm in patch.retire or ():
        if add.find(arm) is not None:
            raise InvalidConfig(f"The arm {show(arm)} is in both add and retire; choose one.")
    new = [arm for arm in add.values if session.arms.find(arm) is None]
    retired = (session.retired | retire) - {session.arms.find(arm) for arm in add.values}
    count = len(session.arms) + len(new)
    if len(retired) == count:
        raise InvalidConfig("retire would leave no arm to pull; keep or add at least one.")
    limits.enforce("max_arms", count, "Arms")
    shape = session.shape()._replace(choices=count)
    session.check_size(shape, limits)
    if not new and retired == session.retired:
        return
    for name in new:
        session.arms.add(name)
    session.retired = retired
    session.reshape(shape)
    session.note(Caveat.ARMS_CHANGED)
    session.log("arms", now, Batch(1, {"add": [patch.add], "retire": [patch.retire]}))


def patch_terms(session: Session, patch: SessionPatch, now: float) -> None:
    old = session.terms
    terms = old.changed(patch.feedback, patch.history)
    wait_was_chosen = (
        (patch.feedback and patch.feedback.wait_seconds)
        or old.default_reward is not None
        or old.wait_seconds != default_wait(session.config.learner)
    )
    is_bandit = session.learner.kind == "bandit"
    if is_bandit and terms.default_reward is not None and not wait_was_chosen:
        raise needs_explicit_wait()
    set_terms(session, terms, now)


def set_terms(session: Session, terms: Terms, now: float) -> None:
    session.check_terms(terms)
    session.terms = terms
    session.log("terms", now, Batch(1, {name: [value] for name, value in asdict(terms).items()}))
