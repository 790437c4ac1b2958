"""Tells when the concept has changed so far that the older examples mislead."""

from typing import Annotated, Any

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import Targets
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, kernel, record

# Three signals' fading mean squared errors, and the rounds that the first two have been `behind`.
ERRORS = record("boosted", "neighbours", "new_neighbours", "behind")

PATIENCE = 768  # rounds, so that a passing spell costs no history
_FADING, _FAR_BEHIND = 0.01, 1.5


class Changes(Stateful):
    """A change is when the newest of a row's neighbours have long done far better than all its
    neighbours, and than the boosted trees. New rows in a new region do not look like that."""

    errors: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"errors": Slot((1,), ERRORS)}

    def observe(self, forecasts: Cube, targets: Targets) -> None:
        observe_errors(self.errors, forecasts, targets)

    def is_due(self, *, could_be_order: bool) -> bool:
        """Whether to forget all but the last `PATIENCE` rounds now. Asked once a block."""
        due = self.errors.item()[-1] >= PATIENCE
        if due or could_be_order:
            self.errors["behind"] = 0
        return bool(due and not could_be_order)


@kernel
def observe_errors(means: Annotated[Any, ERRORS], forecasts: Cube, targets: Targets) -> None:
    errors = means[0]
    for i, target in enumerate(targets):
        boosted = neighbours = new_neighbours = 0.0
        for k in range(forecasts.shape[2]):
            value = target.value * (k == target.output)
            boosted += (value - forecasts[i, signals.BOOSTED, k]) ** 2
            neighbours += (value - forecasts[i, signals.COARSE, k]) ** 2
            new_neighbours += (value - forecasts[i, signals.LAGGED_VOTE, k]) ** 2
        errors.boosted += _FADING * (boosted - errors.boosted)
        errors.neighbours += _FADING * (neighbours - errors.neighbours)
        errors.new_neighbours += _FADING * (new_neighbours - errors.new_neighbours)
        is_behind = min(errors.boosted, errors.neighbours) > _FAR_BEHIND * errors.new_neighbours
        errors.behind = max(errors.behind + (1 if is_behind else -4), 0)
