"""The calls that are not about one open session."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, TypedDict, Unpack

from ._encoding import Body, json_body
from ._exchange import Plan, Server, key_for, segment
from ._methods import opening, operation
from .replies import Algorithm, Arm, Label, SessionInfo, SessionSummary


class SessionFields(TypedDict, total=False):
    """How a session is made. A field that is absent or `None` gets the server's default."""

    algorithm: str | None
    params: Mapping[str, Any] | None
    labels: Iterable[Label] | None
    arms: Iterable[Arm] | int | None
    features: Mapping[str, Any] | None
    feedback: Mapping[str, Any] | None
    seed: int | None
    history: Mapping[str, Any] | None


class ClientCalls:
    _server: Server

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._server}>"

    @property
    def url(self) -> str:
        return self._server.url

    @operation
    def algorithms(self) -> Plan[list[Algorithm]]:
        """Every algorithm, with the JSON schema of its params and what it guarantees."""
        reply = yield from self._server.call("GET", "/v1/algorithms")
        return [Algorithm(algorithm) for algorithm in reply["algorithms"]]

    @opening
    def session(self, name: str, **fields: Unpack[SessionFields]) -> Plan[SessionInfo]:
        """Gets the session, creating it from `fields` if it is not there.

        Raises `Conflict` if it was created with other fields. With no fields it only gets, and
        raises `NotFound`.
        """
        path = f"/v1/sessions/{segment(name)}"
        if all(value is None for value in fields.values()):
            return SessionInfo((yield from self._server.call("GET", path)))
        body = json_body(**fields)
        return SessionInfo((yield from self._server.call("PUT", path, body, key=key_for())))

    @opening
    def create_session(
        self, name: str | None = None, **fields: Unpack[SessionFields]
    ) -> Plan[SessionInfo]:
        """Creates a session, under a generated name if none is given, or raises `Conflict`."""
        body = json_body(name=name, **fields)
        reply = yield from self._server.call("POST", "/v1/sessions", body, key=key_for())
        return SessionInfo(reply)

    @opening
    def import_session(
        self, source: str | os.PathLike[str] | IO[bytes] | bytes, name: str | None = None
    ) -> Plan[SessionInfo]:
        """Creates a session from an export: a path, a binary file or the bytes themselves."""
        if isinstance(source, str | os.PathLike):
            source = Path(source).read_bytes()
        body = Body(source if isinstance(source, bytes) else source.read())
        reply = yield from self._server.call(
            "POST", "/v1/sessions/import", body, query={"name": name}, key=key_for()
        )
        return SessionInfo(reply)

    def _sessions_page(
        self, limit: int | None, after: Any
    ) -> Plan[tuple[list[SessionSummary], Any]]:
        query = {"limit": limit, "after": after}
        page = yield from self._server.call("GET", "/v1/sessions", query=query)
        return [SessionSummary(session) for session in page["sessions"]], page.get("next")
