"""Light calls that reach a session in the same turn of the event loop are played together."""

import asyncio

from regretless.errors import Problem
from regretless.sessions.requests.serving import Outcome, VerbRequest, play
from regretless.sessions.runtime.service import Service

_MOST_TOGETHER = 64
_TURNS_FROM_SOCKET_TO_GROUP = 2

_Group = list[tuple[VerbRequest, asyncio.Future[Outcome]]]


class Coalescer:
    def __init__(self, service: Service) -> None:
        self.limits = service.limits
        self._service = service
        self._loop = asyncio.get_running_loop()
        self._gathering: dict[str, _Group] = {}
        self._playing: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def play(self, name: str, request: VerbRequest) -> bytes:
        if request.heavy:
            (outcome,) = await play(self._service, name, [request])
        else:
            group = self._gathering.get(name)
            if group is None or len(group) >= _MOST_TOGETHER:
                group = self._gathering[name] = []
                task = self._loop.create_task(self._play_group(name, group))
                self._playing.add(task)
                task.add_done_callback(self._playing.discard)
            answered: asyncio.Future[Outcome] = self._loop.create_future()
            group.append((request, answered))
            outcome = await answered
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    async def _play_group(self, name: str, group: _Group) -> None:
        # While calls keep joining, more are likely on the sockets. A lone call does not wait.
        joined = 1
        while joined < len(group) < _MOST_TOGETHER:
            joined = len(group)
            for _ in range(_TURNS_FROM_SOCKET_TO_GROUP):
                await asyncio.sleep(0)
        if self._gathering.get(name) is group:
            del self._gathering[name]
        try:
            outcomes = await play(self._service, name, [request for request, _ in group])
        except Exception as error:
            for _, answered in group:
                if not answered.cancelled():
                    answered.set_exception(error)
        else:
            for (_, answered), outcome in zip(group, outcomes, strict=True):
                if not answered.cancelled():
                    answered.set_result(outcome)
