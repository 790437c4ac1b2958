"""Which function serves a verb in a session, for live calls and for replay alike."""

from collections.abc import Callable

from regretless.errors import WrongVerb
from regretless.inputs.batch import Batch
from regretless.inputs.formats.context import Verb
from regretless.learners.kinds import Optimiser, Supervised
from regretless.limits import UNLIMITED, Limits
from regretless.sessions.state import changes, closing, optimisers, pulls, rewards, supervised
from regretless.sessions.state.call import Answers, Call
from regretless.sessions.state.config import Terms
from regretless.sessions.state.events import Event
from regretless.sessions.state.session import Session

_BANDIT_FIELDS = {
    "pull": frozenset({"id", "arms", "x"}),
    "reward": frozenset({"id", "reward", "best_reward", "arm", "x", "probability", "time"}),
}


def fields_of(session: Session, verb: Verb) -> frozenset[str]:
    """The fields that `verb` takes in this session. Raises `WrongVerb` if it takes no such call."""
    kind = session.learner.kind
    if (kind == "bandit") != (verb in _BANDIT_FIELDS):
        right = "pull and reward" if kind == "bandit" else "predict and update"
        raise WrongVerb(f"{session.config.algorithm} is a {kind}: use {right}, not {verb}.")
    if kind == "bandit":
        return _BANDIT_FIELDS[verb]
    fields = {"id"}
    if kind != "optimiser":
        fields |= {"x", "y"} if verb == "update" else {"x"}
    if verb == "update" and session.config.needs.vector_field:
        fields.add(session.config.needs.vector_field)
    return frozenset(fields)


def handler(session: Session, verb: str, batch: Batch) -> Callable[[Session, Call], Answers]:
    if verb in _BANDIT_FIELDS:
        return pulls.pull if verb == "pull" else rewards.reward
    vector_field = session.config.needs.vector_field
    plays_points = vector_field is not None and isinstance(session.learner, Optimiser)
    if plays_points and isinstance(session.learner, Supervised):
        plays_points = not _has(batch, "x") if verb == "predict" else _has(batch, str(vector_field))
    if plays_points:
        return optimisers.predict if verb == "predict" else optimisers.update
    return supervised.predict if verb == "predict" else supervised.update


def _has(batch: Batch, field: str) -> bool:
    column = batch.columns.get(field, [])
    return not isinstance(column, list) or any(value is not None for value in column)


def replay(session: Session, event: Event, limits: Limits = UNLIMITED) -> None:
    """Do again what an event records, without drawing or reading a clock. It is logged again."""
    verb, now, _, batch = event
    ids = batch.cells("id") if "id" in batch.columns else None
    call = Call(batch, ids, now, limits, rows=False)
    match verb:
        case "predict" | "update":
            handler(session, verb, batch)(session, call)
        case "pull":
            pulls.pull(session, call, replaying=True)
        case "reward":
            rewards.checked_rewards(session, batch)  # a fork may have another range
            rewards.learn(session, batch, now, limits)
        case "hold":
            rewards.checked_rewards(session, batch)
            rewards.hold(session, batch, now)
        case "expire" | "cancel":
            closing.drop(session, verb, batch.cells("id"), now)
        case "arms":
            patch = changes.ArmsPatch(add=batch.cells("add")[0], retire=batch.cells("retire")[0])
            changes.change_arms(session, patch, now, limits)
        case "terms":
            terms = Terms(**{name: batch.cells(name)[0] for name in batch.columns})
            changes.set_terms(session, terms, now)
        case _:
            raise ValueError(f"the log holds an event of the unknown kind {verb!r}")
