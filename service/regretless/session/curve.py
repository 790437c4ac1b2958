"""The counter over a session's whole life, in bounded space."""

from typing import Any

import orjson

from regretless.features.values import compact_json
from regretless.session.counter import COUNTER_KEYS, Counter

MAX_POINTS = 1_000
KEYS = ("time", *COUNTER_KEYS)


def stride(rounds: int) -> int:
    """The power of two whose multiples are kept, leaving one point free for the present."""
    return 1 << (rounds // MAX_POINTS).bit_length()


class Curve:
    """Holds the counter at every multiple of `stride(rounds)`, however the rounds were batched."""

    def __init__(self, rounds: int = 0, lines: bytes = b"") -> None:
        """`lines` are points, each a JSON list of the values for `KEYS`."""
        self.stride = stride(rounds)
        self._points = lines.splitlines()  # JSON takes a third of the memory of Python's floats
        if len(self._points) != rounds // self.stride:
            raise ValueError("the curve does not fit the number of rounds")

    @property
    def nbytes(self) -> int:
        return len(self._points) * (len(self._points[-1]) + 40) if self._points else 0

    def make_room(self, rounds: int) -> None:
        """Thin out to the points that will be left once the session has this many rounds."""
        while rounds >= self.stride * MAX_POINTS:
            self.stride *= 2
            self._points = self._points[1::2]

    def add(self, time: float, counter: Counter) -> None:
        self._points.append(compact_json([time, *counter.values()]))

    def points(self) -> list[dict[str, Any]]:
        return [dict(zip(KEYS, orjson.loads(point), strict=True)) for point in self._points]

    def lines(self) -> bytes:
        return b"\n".join(self._points)
