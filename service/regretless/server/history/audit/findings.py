"""What the search for a comparator is given, and what it finds."""

from typing import Any, Literal, NamedTuple

from regretless.learners.base import Label
from regretless.limits import Limits
from regretless.server.history.audit.examples import Examples
from regretless.server.history.audit.losses import Array
from regretless.session.base import Session


class Evidence(NamedTuple):
    """state: the session just before the examples, but with the feature space of the last."""

    examples: Examples
    state: Session
    labels: list[Label]
    limits: Limits

    def check_room(self, vectors: int) -> None:
        weights = vectors * self.examples.width
        self.limits.enforce("max_audit_values", weights, "Weights in the comparator")

    def weights(self, weights: Array) -> dict[str, Any]:
        """As `/model` shows them: a vector, or a matrix with a row for each label."""
        space = self.state.space
        shown = {"weights": space.present(weights)}
        if space.intercept >= 0:
            shown["intercept"] = weights[..., space.intercept].tolist()
        return shown | ({"labels": self.labels} if weights.ndim > 1 else {})


class Finding(NamedTuple):
    """The comparator's `loss`, in the units of the counter's key `measure`.

    floor: no comparator of its class has a lower loss.
    bound: on the model errors, where the audit proves one of its own.
    penalty: the part of `loss` that only the comparator pays, if any is.
    """

    measure: Literal["loss", "mistakes"]
    comparator: dict[str, Any]
    loss: float
    floor: float
    explanation: str
    bound: float | None = None
    penalty: float | None = None
