"""The calls that are not about one open session."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack
from urllib.parse import quote

from ._addresses import is_loopback, session_path
from ._encoding import Body, Source, json_body, read_source
from ._exchange import Endpoint, new_key
from ._flows import Flow, Paginator, operation, paginated, returns_session
from .replies import (
    Access,
    Algorithm,
    Arm,
    KeyEntry,
    Label,
    ListedSession,
    NewKey,
    SessionInfo,
    SessionsPage,
)

Transport = TypeVar("Transport")
Sort = Literal["name", "updated"]


class SessionFields(TypedDict, total=False):
    """How a session is made. A field that is absent or `None` gets the server's default."""

    algorithm: str | None
    params: Mapping[str, Any] | None
    labels: Iterable[Label] | None
    arms: Iterable[Arm] | int | None
    features: Mapping[str, Any] | None
    feedback: Mapping[str, Any] | None
    threshold: float | None
    seed: int | None
    history: Mapping[str, Any] | None


class BaseClient(Generic[Transport]):
    """What `Client` and `AsyncClient` share. They name httpx's classes, and run the flows."""

    _http_class: Callable[..., Any]
    _transport_class: Callable[[], Transport]
    _run: Callable[..., Any]
    _open: Callable[..., Any]
    _paginate: Callable[..., Any]

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 60.0,
        job_timeout: float | None = None,
        retry_for: float | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout, job_timeout, retry_for)
        if transport is None and is_loopback(self.url):
            transport = self._transport_class()  # given one, httpx ignores the proxy variables
        try:
            self._http = self._http_class(transport=transport)
        except ImportError as error:  # a SOCKS proxy, which needs httpx[socks]
            raise ValueError(f"cannot use the proxy that the environment names: {error}") from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._endpoint}>"

    @property
    def url(self) -> str:
        return self._endpoint.url

    @operation
    def algorithms(self) -> Flow[list[Algorithm]]:
        """Every algorithm, with the JSON schema of its params and what it guarantees."""
        reply = yield from self._endpoint.call("GET", "/v1/algorithms")
        return [Algorithm(algorithm) for algorithm in reply["algorithms"]]

    @returns_session
    def session(self, name: str, **fields: Unpack[SessionFields]) -> Flow[SessionInfo]:
        """Gets the session, creating it from `fields` if it is not there.

        Raises `Conflict` if it was created with other fields. With no fields it only gets, and
        raises `NotFound`.
        """
        path = session_path(name)
        if all(value is None for value in fields.values()):
            return SessionInfo((yield from self._endpoint.call("GET", path)))
        body = json_body(**fields)
        return SessionInfo((yield from self._endpoint.call("PUT", path, body, key=new_key())))

    @returns_session
    def create_session(
        self,
        name: str | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Unpack[SessionFields],
    ) -> Flow[SessionInfo]:
        """Creates a session, under a generated name if none is given, or raises `Conflict`."""
        body, key = json_body(name=name, **fields), idempotency_key or new_key()
        return SessionInfo((yield from self._endpoint.call("POST", "/v1/sessions", body, key=key)))

    @returns_session
    def import_session(
        self, source: Source, name: str | None = None, *, idempotency_key: str | None = None
    ) -> Flow[SessionInfo]:
        """Creates a session from an export: a path, a binary file, its bytes or its JSON."""
        body, key = Body(read_source(source)), idempotency_key or new_key()
        reply = yield from self._endpoint.call(
            "POST", "/v1/sessions/import", body, query={"name": name}, key=key, job=True
        )
        return SessionInfo(reply)

    @paginated
    def sessions(
        self, *, search: str | None = None, sort: Sort | None = None, page_size: int | None = None
    ) -> Paginator[ListedSession]:
        """Every session whose name contains `search`, with its counter, a page at a time."""

        def fetch(after: str | None) -> Flow[tuple[list[ListedSession], Any]]:
            page = yield from self._list(search=search, sort=sort, limit=page_size, after=after)
            return page.sessions, page.next

        return Paginator(fetch)

    @operation
    def sessions_page(
        self,
        *,
        search: str | None = None,
        sort: Sort | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> Flow[SessionsPage]:
        """One page of `sessions`, with the `total` that match. Pass its `next` as `after`."""
        return self._list(search=search, sort=sort, limit=limit, after=after)

    @operation
    def create_key(
        self,
        sessions: str,
        access: Access,
        *,
        note: str | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[NewKey]:
        """Makes a key for one name, or for a prefix followed by `*`. It is shown only this once."""
        body = json_body(sessions=sessions, access=access, note=note)
        key = idempotency_key or new_key()
        return NewKey((yield from self._endpoint.call("POST", "/v1/keys", body, key=key)))

    @operation
    def list_keys(self) -> Flow[list[KeyEntry]]:
        """The keys from `create_key` that have not been revoked, without their secrets."""
        reply = yield from self._endpoint.call("GET", "/v1/keys")
        return [KeyEntry(entry) for entry in reply["keys"]]

    @operation
    def revoke_key(self, id: str, *, idempotency_key: str | None = None) -> Flow[KeyEntry]:
        """Revokes the key with this id. Every replica refuses it within a second."""
        path, key = f"/v1/keys/{quote(id, safe='')}", idempotency_key or new_key()
        return KeyEntry((yield from self._endpoint.call("DELETE", path, key=key)))

    def _list(self, **query: Any) -> Flow[SessionsPage]:
        return SessionsPage((yield from self._endpoint.call("GET", "/v1/sessions", query=query)))
