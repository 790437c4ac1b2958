"""The settings that may change while a session lives."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from regretless.errors import InvalidConfig
from regretless.fields import verbs_of
from regretless.learners.base import Kind, Label, Listed, Number
from regretless.limits import MIB
from regretless.session.validation import Strict

_DAY = 86_400.0
LONGEST_WAIT = 3650 * _DAY
_REMOVABLE = ("default_reward", "default_label")

Threshold = Annotated[
    Annotated[float, Field(ge=0, le=1)] | None,
    Field(description="two classes: serve the second label from this probability up"),
]


class FeedbackSpec(Strict):
    wait_seconds: float | None = Field(
        None, gt=0, le=LONGEST_WAIT, description="how long an open round waits for feedback"
    )
    default_reward: Number | None = Field(None, description="settles a pull whose wait has ended")
    default_label: Label | Number | None = Field(
        None, description="settles a prediction whose wait has ended"
    )
    rewards: Literal["first", "sum"] | None = Field(
        None, description="sum: rewards under one id add up until the wait ends"
    )


class HistorySpec(Strict):
    max_mb: float | None = Field(None, ge=0, le=1e9, description="MiB of past rounds to keep")


class SessionPatch(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"feedback": {"wait_seconds": 600}}]})

    feedback: FeedbackSpec | None = None
    history: HistorySpec | None = None
    threshold: Threshold = None
    labels: Listed[Label] | None = Field(None, description="added, where the session lacks them")


@dataclass(frozen=True)
class Terms:
    """Stored by name, in configs and in `terms` events, so a new one needs a default."""

    wait_seconds: float
    default_reward: float | None = None
    max_mb: float = 256.0
    default_label: Label | float | None = None
    rewards: str = "first"
    threshold: float | None = None

    @classmethod
    def default(cls, kind: Kind) -> "Terms":
        return cls(_DAY if "reward" in verbs_of(kind) else 30 * _DAY)

    @classmethod
    def of(cls, document: dict[str, Any]) -> "Terms":
        """The inverse of `document`."""
        threshold = document.get("threshold")
        return cls(**document["feedback"], **document["history"], threshold=threshold)

    @property
    def history_bytes(self) -> float:
        return self.max_mb * MIB

    def document(self) -> dict[str, Any]:
        """As a `SessionPatch` would give them."""
        return {
            "feedback": {name: getattr(self, name) for name in FeedbackSpec.model_fields},
            "history": {"max_mb": self.max_mb},
            "threshold": self.threshold,
        }

    def changed(self, feedback: FeedbackSpec | None, history: HistorySpec | None) -> "Terms":
        """These terms with the fields that were sent. A null removes a default reward or label."""
        specs = filter(None, (feedback, history))
        sent = {name: getattr(spec, name) for spec in specs for name in spec.model_fields_set}
        return replace(self, **{k: v for k, v in sent.items() if v is not None or k in _REMOVABLE})

    def patched(self, patch: SessionPatch) -> "Terms":
        terms = self.changed(patch.feedback, patch.history)
        sent = "threshold" in patch.model_fields_set
        return replace(terms, threshold=patch.threshold) if sent else terms


def needs_explicit_wait() -> InvalidConfig:
    return InvalidConfig(
        "feedback.default_reward needs feedback.wait_seconds beside it, because every reward is "
        "then held for that long."
    )
