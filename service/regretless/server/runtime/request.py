"""A request to one of the verbs, as it reaches its session."""

from dataclasses import dataclass, field
from typing import NamedTuple

from regretless.errors import Forbidden, Problem
from regretless.features.batch import Batch
from regretless.features.values import refuse_unknown, round_ids
from regretless.fields import Verb
from regretless.formats import read_batch
from regretless.formats.context import FileOptions
from regretless.limits import Limits
from regretless.server.runtime.etags import SUBJECT, Subject
from regretless.server.runtime.idempotency import Key
from regretless.server.runtime.memory import Claim
from regretless.session.base import Session
from regretless.session.call import Call

Outcome = bytes | Exception  # a reply in JSON, a refusal, or an unforeseen failure


class File(NamedTuple):
    """A batch that can be read only under the session's lock, as the session says how."""

    body: bytes
    media_type: str
    charset: str | None
    options: FileOptions


@dataclass(slots=True)
class VerbRequest:
    """What was sent to a verb.

    rounds: a `Problem` if the body could not be parsed. It is told only once the session, the verb
        and the key have been found right.
    rows: whether the reply lists each round.
    read_only: whether the caller may change nothing.
    claim: where the reply's memory is counted.
    reading_seconds: an estimate for checking the rounds and turning them into arrays, or 0 if they
        are few enough to share a group with other requests.
    subject: for the reply's ETag, since another request's task may serve this one.
    """

    verb: Verb
    rounds: Batch | File | Problem
    key: Key | None = None
    rows: bool = True
    read_only: bool = False
    claim: Claim | None = None
    reading_seconds: float = 0.0
    subject: Subject | None = field(default_factory=SUBJECT.get)

    def call_for(self, session: Session, now: float, limits: Limits) -> Call | Problem:
        """The rounds with their fields and ids checked, or the refusal. Changes nothing."""
        batch = self.rounds
        try:
            fields = session.fields(self.verb)
            if isinstance(batch, Problem):
                return batch
            if isinstance(batch, File):
                batch = read_batch(*batch, session.reading(self.verb, limits))
            refuse_unknown(batch.columns, fields, self.verb)
            ids = round_ids(batch, limits) if "id" in batch.columns else []
        except Problem as problem:
            if isinstance(batch, Batch):
                batch.locate(problem)
            return problem
        call = Call(batch, ids if any(ids) else None, now, limits, self.rows)
        if self.read_only and session.writes(self.verb, call):
            return Forbidden(
                "This key may only read, and a predict with an id opens a round; leave out "
                "the id, or send one of REGRETLESS_API_KEYS."
            )
        return call
