"""What an experiment works with: short-lived sessions, seeded randomness and a progress bar."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import TypeVar, Unpack

import numpy as np
from tqdm import tqdm

from regretless_client import Client, ConnectionFailed, RegretlessError, Session, SessionFields

_T = TypeVar("_T")


@dataclass(frozen=True)
class Lab:
    client: Client
    seed: int = 0
    title: str | None = None  # of the progress bar; without one there is no bar

    @contextmanager
    def session(self, **fields: Unpack[SessionFields]) -> Iterator[Session]:
        """A new session, under a name that nobody else has, deleted afterwards."""
        session = self.client.create_session(f"experiment-{uuid.uuid4().hex}", **fields)
        try:
            yield session
        except ConnectionFailed:
            raise  # deleting would only wait for the same server again
        except BaseException:
            with suppress(RegretlessError):
                session.delete()
            raise
        session.delete()

    def random(self, *stream: int) -> np.random.Generator:
        """The same numbers for the same seed and `stream`, whatever was drawn before."""
        return np.random.default_rng([self.seed, *stream])

    def progress(self, steps: Collection[_T]) -> Iterator[_T]:
        yield from tqdm(steps, self.title, unit="run", mininterval=0.5, disable=not self.title)


def growing_batches(rounds: int, growth: float) -> list[slice]:
    """Cuts that fall evenly on a logarithmic axis: each batch is `growth` of all before it."""
    ends = [0]
    while ends[-1] < rounds:
        ends.append(min(rounds, ends[-1] + max(1, ceil(ends[-1] * growth))))
    return [slice(start, stop) for start, stop in pairwise(ends)]


def reported(value: _T | None) -> _T:
    """A figure of a reply, which other learners leave null but this one must give."""
    if value is None:
        raise RegretlessError("The server left out a figure that this experiment needs.")
    return value
