"""Flows: calls that are written once, without I/O, and run by the sync or the async client.

As in httpx's authentication, a flow is a generator. It yields each step that it needs done, and is
sent the outcome: for a request, the response or the transport's error. The decorators here turn a
flow into a method that blocks on `Client` and `Session`, and is awaited on their async twins.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import IO, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import httpx

from .replies import SessionInfo

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", covariant=True)
S = TypeVar("S")


@dataclass(frozen=True)
class Send:
    request: httpx.Request
    sink: IO[bytes] | None = None
    """Where a successful reply's body is streamed, in place of being held in memory."""


@dataclass(frozen=True)
class Sleep:
    seconds: float


Flow = Generator[Send | Sleep, Any, T]


@dataclass
class Paginator(Generic[T]):
    """A position in a listing. `fetch` gives the items after a cursor, and the next cursor."""

    fetch: Callable[[Any], Flow[tuple[list[T], Any]]]
    cursor: Any = None
    exhausted: bool = False

    def next_page(self) -> Flow[list[T]]:
        items, self.cursor = yield from self.fetch(self.cursor)
        self.exhausted = self.cursor is None
        return items


class Sync(Generic[S]):
    """Marks, for type checkers, a class whose methods block and whose sessions are `S`."""


class Async(Generic[S]):
    """Marks a class whose methods are awaited and whose sessions are `S`."""


class Method(Protocol[P, R]):
    @overload
    def __get__(self, instance: Sync[Any], owner: type, /) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, instance: Async[Any], owner: type, /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...


class SessionMethod(Protocol[P]):
    @overload
    def __get__(self, instance: Sync[S], owner: type, /) -> Callable[P, S]: ...
    @overload
    def __get__(
        self, instance: Async[S], owner: type, /
    ) -> Callable[P, Coroutine[Any, Any, S]]: ...


class PaginatedMethod(Protocol[P, R]):
    @overload
    def __get__(self, instance: Sync[Any], owner: type, /) -> Callable[P, Iterator[R]]: ...
    @overload
    def __get__(self, instance: Async[Any], owner: type, /) -> Callable[P, AsyncIterator[R]]: ...


def operation(flow: Callable[Concatenate[Any, P], Flow[R]]) -> Method[P, R]:
    """A method that returns the flow's result."""

    @wraps(flow)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._run(flow(self, *args, **kwargs))

    return method


def returns_session(flow: Callable[Concatenate[Any, P], Flow[SessionInfo]]) -> SessionMethod[P]:
    """A method that returns the session which the flow's result describes."""

    @wraps(flow)
    def open_session(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Flow[Any]:
        return self._open((yield from flow(self, *args, **kwargs)))

    return operation(open_session)


def paginated(start: Callable[Concatenate[Any, P], Paginator[T]]) -> PaginatedMethod[P, T]:
    """A method that iterates over a listing, and fetches each page when it is reached."""

    @wraps(start)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._paginate(start(self, *args, **kwargs))

    return method
