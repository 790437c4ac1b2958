"""What a session tells the reader of a file that is meant for it."""

from regretless.inputs.features.named import Dictionary
from regretless.inputs.formats.context import Reading, Verb
from regretless.limits import Limits
from regretless.sessions.state.dispatch import fields_of
from regretless.sessions.state.session import Session


def reading_for(session: Session, verb: Verb, limits: Limits) -> Reading:
    classifies = session.learner.kind == "classifier"
    dictionary = session.space.dictionary or Dictionary()
    return Reading(
        verb=verb,
        fields=fields_of(session, verb),
        reads=session.config.needs.reads,
        labels=session.labels.values if classifies else None,
        open_labels=classifies and session.labels.growing,
        arms=session.arms.values,
        dimension=session.space.dimension,
        text=frozenset(session.config.features.text),
        kind_of=dictionary.kinds.get,
        names=dictionary.kinds.keys(),
        limits=limits,
    )
