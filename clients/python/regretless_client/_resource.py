"""A session's place on the server, and what the client last heard of it."""

from collections.abc import Mapping
from typing import Any, Protocol

from ._addresses import session_path
from ._client import BaseClient
from ._encoding import Body
from ._flows import Flow
from ._frames import is_frame, is_series, is_vector
from .replies import SessionInfo


class Caller(Protocol):
    """What answers a session's calls: an `Endpoint`, or a model in this process."""

    def call(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        job: bool = False,
        missing_ok: bool = False,
    ) -> Flow[dict[str, Any]]: ...


class SessionResource:
    _endpoint: Caller
    name: str
    info: SessionInfo
    """The session as it was when it was last fetched or changed."""

    def __init__(self, client: BaseClient[Any], info: SessionInfo) -> None:
        self._endpoint = client._endpoint
        self._run, self._open, self._paginate = client._run, client._open, client._paginate
        self._path = session_path(info.name)
        self.name = info.name
        self.info = info

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {self.info.algorithm} at {self._endpoint}>"

    def _get(self, route: str, /, **query: Any) -> Flow[dict[str, Any]]:
        return self._endpoint.call("GET", self._path + route, query=query)

    def _post(
        self, route: str, body: Body, key: str | None, *, job: bool = False
    ) -> Flow[dict[str, Any]]:
        return self._endpoint.call("POST", self._path + route, body, key=key, job=job)

    def _refresh(self) -> Flow[SessionInfo]:
        self.info = SessionInfo((yield from self._get("")))
        return self.info

    def _takes_positions(self, x: Any) -> Flow[bool]:
        """Whether `x`, if it is a pandas row or frame, must be sent without its names."""
        if not (is_series(x) or is_frame(x)):
            return False
        if _is_positional(self.info) is None:
            yield from self._refresh()  # a round may have decided it since
        positional = _is_positional(self.info)
        if positional is not None:
            return positional
        # Programs rely on a first row of numbers making one of the classic learners positional.
        return is_series(x) and not self.info.algorithm.startswith("auto_") and is_vector(x)


def _is_positional(info: SessionInfo) -> bool | None:
    """`None` while the session would take either form of features."""
    features = info.features or {}
    if features.get("dimension") is not None:
        return True
    declared = any(features.get(key) for key in ("text", "categories", "time", "ignore", "embed"))
    return False if declared or info.counter.opened else None
