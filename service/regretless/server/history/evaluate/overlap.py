"""Telling whether a policy has learned from the rounds on which it is to be judged."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.server.history.log_view import LogView
from regretless.server.runtime import workers
from regretless.session.base import Session
from regretless.session.events import Event, learned

# Rounds of one batch that have no ids look much alike, so only a run of them tells.
_RUN = 64
_MIXER = 1_099_511_628_211


class Trail:
    """What a fork preserves of some rounds, as hashes."""

    def __init__(self) -> None:
        self.times, self._all, self._with_ids = array("d"), array("q"), array("q")

    def visit(self, event: Event) -> None:
        if learned(event):
            self.times.append(event.time)
            fields = map(event.batch.cells, ("id", "opened_at", "arm", "reward"))
            for row in zip(*fields, strict=True):
                self._all.append(hash(row))
                if row[0] is not None:
                    self._with_ids.append(hash(row))

    def crosses(self, other: "Trail") -> bool:
        length = min(_RUN, len(self._all), len(other._all))
        return length > 0 and bool(
            np.isin(self._with_ids, other._with_ids).any()
            or np.isin(self._runs(length), other._runs(length)).any()
        )

    def _runs(self, length: int) -> NDArray[Any]:
        rounds = np.array(self._all)
        runs = np.zeros(len(rounds) - length + 1, np.int64)
        for offset in range(length):
            runs = runs * _MIXER + rounds[offset : offset + len(runs)]
        return runs


async def was_trained(name: str, session: Session, log: LogView, judged: Trail) -> bool:
    if name == log.name:
        return True
    own, trail = await LogView.open(log.service, name), Trail()
    if own.oldest > 1 and session.config.seed == log.config.seed:
        # Its early rounds are gone, but forks and imports keep the seed and the curve's times.
        times = [session.totals.learned_at, *(point["time"] for point in session.curve.points())]
        if np.isin(judged.times, times).any():
            return True
    await own.scan(own.starts[0].seq, trail.visit)
    return await workers.run(workers.MEDIUM, trail.crosses, judged)
