"""How late labels come: the rounds that were opened between each prediction and its label."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from regretless.reports.base import MAX_WINDOW

_DIGITS = 3  # that a lifetime's delays keep, so that there are few different ones
_LONGEST = 2**31 - 1
_BYTES_PER_COUNT = 100


class LabelDelays:
    """A whole round has a delay of 0, so a session that has only those keeps nothing here.

    counts: how many labels have had each delay above 0.
    latest: a ring of the latest delays, which is empty until a label is late.
    """

    def __init__(self) -> None:
        self.rounds = 0
        self.counts: Counter[int] = Counter()
        self.latest: NDArray[np.int32] = np.zeros(0, np.int32)

    @property
    def nbytes(self) -> int:
        return self.latest.nbytes + _BYTES_PER_COUNT * len(self.counts)

    def record(self, count: int, late: Mapping[int, int]) -> None:
        """Add so many rounds. `late` has the delays by row, where they may be above 0."""
        if not len(self.latest) and any(late.values()):
            self.latest = np.zeros(MAX_WINDOW, np.int32)
        for row in range(max(count - MAX_WINDOW, 0), count) if len(self.latest) else ():
            self.latest[(self.rounds + row) % MAX_WINDOW] = min(late.get(row, 0), _LONGEST)
        for delay in filter(None, late.values()):
            self.counts[round(delay, _DIGITS - len(str(delay)))] += 1
        self.rounds += count

    def lifetime(self) -> int | None:
        """The median, or the lower of two. From 1,000 up it has three significant digits."""
        below = (self.rounds - 1) // 2 - (self.rounds - self.counts.total())
        for delay in sorted(self.counts) if below >= 0 else ():
            if (below := below - self.counts[delay]) < 0:
                return delay
        return 0 if self.rounds else None

    def recent(self, window: int) -> int | None:
        if not len(self.latest):
            return self.lifetime()
        rounds = np.arange(max(self.rounds - window, 0), self.rounds)
        return int(np.quantile(self.latest[rounds % MAX_WINDOW], 0.5, method="lower"))

    def dump(self) -> dict[str, NDArray[np.int64] | NDArray[np.int32]]:
        counts = np.array(sorted(self.counts.items()), np.int64).reshape(-1, 2)
        latest = self.latest[: self.rounds].copy()
        return {"rounds": np.array([self.rounds], np.int64), "counts": counts, "latest": latest}

    def restore(self, saved: Mapping[str, NDArray[np.int64]]) -> None:
        """The inverse of `dump`. Raises `ValueError` or `LookupError` if the parts do not fit."""
        if any(array.dtype.kind != "i" or (array < 0).any() for array in saved.values()):
            raise ValueError("a label's delay is impossible")
        (self.rounds,) = saved["rounds"].reshape(1).tolist()
        self.counts = Counter({int(delay): int(n) for delay, n in saved["counts"].reshape(-1, 2)})
        kept = min(self.rounds, MAX_WINDOW) if self.counts else 0
        if self.counts.total() > self.rounds or saved["latest"].shape != (kept,):
            raise ValueError("the labels' delays do not fit their rounds")
        if kept:
            self.latest = np.pad(saved["latest"].astype(np.int32), (0, MAX_WINDOW - kept))
