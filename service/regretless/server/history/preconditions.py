"""`If-Match`: an edit that is made only to the model which its caller has seen.

An edit checks the identity from which it starts, and its swap commits only if that identity is
still behind the name. So the check is atomic with the swap, on any replica.
"""

from collections.abc import Awaitable
from dataclasses import dataclass

from regretless.errors import PreconditionFailed, Replaced, show
from regretless.server.runtime import lifecycle
from regretless.server.runtime.etags import etag, note_subject
from regretless.server.runtime.recovery import find
from regretless.server.runtime.service import Service
from regretless.server.store.records import Identity
from regretless.session.receipts import Key


@dataclass(frozen=True)
class IfMatch:
    """The tags that a caller accepts."""

    tags: frozenset[str] = frozenset("*")

    @classmethod
    def of(cls, headers: list[str]) -> "IfMatch":
        """A weak tag counts too, since a proxy that compresses a reply weakens its tag."""
        listed = ",".join(headers or "*").split(",")
        return cls(frozenset(tag.strip().removeprefix("W/") for tag in listed))

    def check(self, identity: Identity) -> None:
        if self.tags.isdisjoint(("*", etag(identity))):
            note_subject(identity)
            raise PreconditionFailed(
                f"The ETag of {show(identity.name)} is {etag(identity)}, which If-Match does not "
                "name: its model has been replaced, promoted or erased, and its rounds may have "
                "other numbers. Read it again, and send that ETag with its quotes."
            )

    async def guard(
        self, service: Service, name: str, key: Key | None, edit: Awaitable[bytes]
    ) -> bytes:
        """The reply to an edit that calls `check`. If another edit overtakes it, that is a 412."""
        try:
            return await edit
        except (PreconditionFailed, Replaced):
            if (first := await lifecycle.first_reply(service, name, key)) is not None:
                return first  # the other was this call's own first try
            self.check((await service.store.read(lambda reader: find(reader, name))).identity)
            raise
