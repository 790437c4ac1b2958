"""The report of a learner that plays a point and is told its loss."""

from typing import ClassVar

import numpy as np

from regretless.numerics.kernels import Floats
from regretless.reports.base import DEFAULT_WINDOW, Arrays, Document, Report, Rounds, ratio

_LARGEST = 1e200


class OptimiserReport(Report):
    """The mean loss. Its baseline is the best fixed point, which the counter's regret gives."""

    fields: ClassVar = {"loss": (np.float64, -_LARGEST, _LARGEST)}
    sums: ClassVar = {"loss": (1,)}
    centred_scores = True
    worsened = "Losses rose"

    def record(self, losses: Floats) -> None:
        self._extend(losses.clip(-_LARGEST, _LARGEST))

    def document(self, window: int = DEFAULT_WINDOW) -> Document:
        latest = self._latest(window)
        lifetime = _metrics(self._lifetime_sums(), self.rounds)
        return self._document(lifetime, _metrics(self._sums(latest), len(latest)), [])

    def quality(self) -> Document:
        losses = self._latest(DEFAULT_WINDOW)["loss"]
        return self._quality("mean_loss", ratio(losses.sum(), len(losses)), None, [])

    def _sums(self, rounds: Rounds) -> Arrays:
        return {"loss": np.array([rounds["loss"].sum()])}

    def _scores(self, rounds: Rounds) -> Floats:
        return np.array(rounds["loss"])


def _metrics(sums: Arrays, rounds: int) -> Document:
    return {"rounds": rounds, "mean_loss": ratio(sums["loss"].sum(), rounds)}
