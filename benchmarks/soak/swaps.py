"""Eight clients play late-labelled rounds while their session is replaced and promoted.

Every swap changes the algorithm, so one listing shows whether it was made. Each round has a feature
of its own, so the last perceptron's weights tell which were learned.
"""

import threading
import time
import uuid
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from benchmarks.soak.caller import Caller, expect

ALGORITHMS = ("perceptron", "svm")
_CLIENTS, _SWAPS_OF_EACH_SORT = 8, 10
_LABELS_OWED = 5
_ROUNDS_BETWEEN_SWAPS = 20
_SHARE_KILLED = 0.7


def run(servers, rng):
    call, stopping, numbers, outcomes = Caller(*servers), threading.Event(), {}, Counter()
    call("PUT", "live", {"algorithm": ALGORITHMS[0]})
    swapper = Swapper(servers, rng)
    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(_play, n, servers, stopping, numbers) for n in range(_CLIENTS)]
        try:
            for swap in [swapper.replace, swapper.promote] * _SWAPS_OF_EACH_SORT:
                enough = len(numbers) + _ROUNDS_BETWEEN_SWAPS
                while len(numbers) < enough and not any(client.done() for client in clients):
                    time.sleep(0.01)
                outcomes[swap()] += 1
        finally:
            stopping.set()
        for client in clients:
            client.result()
    model, listed = call("GET", "live/model"), call("GET", f"live/rounds?limit={2**30}")["rounds"]
    expect({one["id"]: one["round"] for one in listed} == numbers, "the history is not as told")
    expect(model["weights"] == dict.fromkeys(numbers, 1), "the weights are not the rounds' own")
    counter = model["counter"]
    expect(counter["opened"] == counter["rounds"] == len(numbers), f"the counter is {counter}")
    return (
        f"{len(numbers):,} rounds crossed {outcomes.total()} swaps, with none lost or doubled. "
        f"A kill left {outcomes['whole']} whole and {outcomes['absent']} absent."
    )


def _play(client, servers, stopping, numbers):
    """Notes the number that each round was acknowledged with."""
    call, owed = Caller(*servers), deque()

    def settle():
        round_id = owed.popleft()
        reply = call("POST", "live/update", {"id": round_id, "y": 1})
        numbers[round_id] = reply["counter"]["rounds"]

    for number in count():
        owed.append(round_id := f"r{client}-{number}")
        call("POST", "live/predict", {"id": round_id, "x": {round_id: 1}})
        if len(owed) > _LABELS_OWED:
            settle()
        if stopping.is_set():
            break
    while owed:
        settle()


class Swapper:
    """A state is each session's algorithm and whom it follows, by name."""

    def __init__(self, servers, rng):
        self._servers, self._rng, self._call = servers, rng, Caller(*servers)
        self._old, self._new = ALGORITHMS
        self._seconds = {}  # that each route last took

    def replace(self):
        fields = {"algorithm": self._new, "replace": True, "keep_as": "other"}
        return self._swap("fork", fields, {}, {"other": (self._old, None)})

    def promote(self):
        self._call("POST", "live/fork", {"algorithm": self._new, "name": "other", "follow": True})
        before, after = ({"other": (algorithm, "live")} for algorithm in (self._new, self._old))
        return self._swap("promote", {"session": "other"}, before, after)

    def _swap(self, route, fields, before, after):
        before, after = before | {"live": (self._old, None)}, after | {"live": (self._new, None)}
        request, outcome = ("POST", f"live/{route}", fields, uuid.uuid4().hex), "undisturbed"
        if route in self._seconds and self._rng.random() < _SHARE_KILLED:
            acknowledged = self._interrupt(request, self._seconds[route])
            state = self._state()
            expect(state in ([after] if acknowledged else [before, after]), f"a kill left {state}")
            outcome = "whole" if state == after else "absent"
        began = time.monotonic()
        self._call(*request)
        if outcome != "whole":
            self._seconds[route] = time.monotonic() - began
        expect((state := self._state()) == after, f"{route} left {state}")
        self._call("DELETE", "other")
        self._old, self._new = self._new, self._old
        return outcome

    def _interrupt(self, request, usual_seconds):
        """Kill the server that has the call, at about the time of its commit."""
        server = self._rng.choice(self._servers)
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(Caller(server).once, *request)
            time.sleep(usual_seconds * self._rng.uniform(0.3, 1.2))
            server.kill()
        server.start()
        return reply.result() is not None

    def _state(self):
        listed = self._call("GET", "")["sessions"]
        return {one["name"]: (one["algorithm"], one["following"]) for one in listed}
