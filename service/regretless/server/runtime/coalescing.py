"""Small requests that reach a session together are served as one group."""

import asyncio

from regretless.errors import Unavailable
from regretless.server.runtime.request import Outcome, VerbRequest
from regretless.server.runtime.service import Service
from regretless.server.runtime.serving import serve

_MOST_TOGETHER = 64
_LOOP_PASSES_FROM_SOCKET = 2

_Followers = list[tuple[VerbRequest, asyncio.Future[Outcome]]]


class Coalescer:
    """The first request of a group leads: its task serves those that have joined it."""

    def __init__(self, service: Service) -> None:
        self.limits = service.limits
        self._service = service
        self._loop = asyncio.get_running_loop()  # asking for it each time is a system call
        self._open_groups: dict[str, _Followers] = {}

    async def submit(self, name: str, request: VerbRequest) -> bytes:
        """The request's reply in JSON, once it is committed. Raises its refusal or failure."""
        followers = self._open_groups.get(name)
        if request.reading_seconds:
            (outcome,) = await serve(self._service, name, [request])
        elif followers is None or len(followers) + 1 >= _MOST_TOGETHER:
            outcome = await self._lead(name, request)
        else:
            answered: asyncio.Future[Outcome] = self._loop.create_future()
            followers.append((request, answered))
            outcome = await answered
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _lead(self, name: str, request: VerbRequest) -> Outcome:
        followers: _Followers = []
        try:
            await self._gather(name, followers)
            requests = [request, *(follower for follower, _ in followers)]
            own, *others = await serve(self._service, name, requests)
        except BaseException as error:
            for _, answered in followers:
                if not answered.cancelled():
                    answered.set_exception(error if isinstance(error, Exception) else cut_short())
            raise
        for (_, answered), outcome in zip(followers, others, strict=True):
            if not answered.cancelled():
                answered.set_result(outcome)
        if followers:
            await asyncio.sleep(0)  # answered ahead of them, its next request would come alone
        return own

    async def _gather(self, name: str, followers: _Followers) -> None:
        """While requests keep joining, more are likely on the sockets. A lone one does not wait."""
        self._open_groups[name] = followers
        try:
            await asyncio.sleep(0)
            joined = 0
            while joined < len(followers) < _MOST_TOGETHER - 1:
                joined = len(followers)
                for _ in range(_LOOP_PASSES_FROM_SOCKET):
                    await asyncio.sleep(0)
        finally:
            if self._open_groups.get(name) is followers:
                del self._open_groups[name]


def cut_short() -> Unavailable:
    return Unavailable(
        "The server is stopping, and the call may or may not have been made. "
        "Retry with the same id or Idempotency-Key."
    )
