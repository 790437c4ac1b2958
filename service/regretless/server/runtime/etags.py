"""Which model a reply speaks of, for its `ETag`.

A request may reach its session by any of many paths, so they report to a context variable.
"""

from contextvars import ContextVar
from dataclasses import dataclass

from regretless.server.store.records import Identity


@dataclass(slots=True)
class Subject:
    """The session that a request names, and the model that was found behind that name."""

    name: str | None = None
    identity: Identity | None = None


SUBJECT: ContextVar[Subject | None] = ContextVar("subject", default=None)


def etag(identity: Identity) -> str:
    """The promotions are counted so that rolling one back does not bring an old tag back."""
    return f'"{identity.incarnation:x}-{identity.promotions}"'


def note_read(identity: Identity) -> None:
    """The first reading counts, so that a tag is never newer than any part of its reply."""
    subject = SUBJECT.get()
    if subject is not None and subject.identity is None and subject.name == identity.name:
        subject.identity = identity


def note_subject(identity: Identity) -> None:
    """The reply speaks of this model, such as one that the request made, whatever it has read."""
    if (subject := SUBJECT.get()) is not None:
        subject.identity = identity
