"""Decorators that turn one plan into a method of both shells: blocking, and awaitable."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from ._exchange import Plan
from .replies import SessionInfo

if TYPE_CHECKING:
    from ._async import AsyncClient, AsyncSession
    from ._sync import Client, Session

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Operation(Protocol[P, R]):
    """Tells type checkers that the method returns `R`, or in the async shell a coroutine of it."""

    @overload
    def __get__(self, shell: "Client | Session", owner: type, /) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, shell: "AsyncClient | AsyncSession", owner: type, /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...


class Opening(Protocol[P]):
    """The same for a method that returns a session of its own shell."""

    @overload
    def __get__(self, shell: "Client | Session", owner: type, /) -> Callable[P, "Session"]: ...
    @overload
    def __get__(
        self, shell: "AsyncClient | AsyncSession", owner: type, /
    ) -> Callable[P, Coroutine[Any, Any, "AsyncSession"]]: ...


def operation(plan: Callable[Concatenate[Any, P], Plan[R]]) -> Operation[P, R]:
    @wraps(plan)
    def method(shell: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return shell._run(plan(shell, *args, **kwargs))

    return method


def opening(plan: Callable[Concatenate[Any, P], Plan[SessionInfo]]) -> Opening[P]:
    @wraps(plan)
    def open_session(shell: Any, /, *args: P.args, **kwargs: P.kwargs) -> Plan[Any]:
        return shell._open((yield from plan(shell, *args, **kwargs)))

    return operation(open_session)
