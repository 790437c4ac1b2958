"""The shape of a session's report, for the OpenAPI file."""

from pydantic import BaseModel, Field

from regretless.fields import Arm
from regretless.learners.base import Label
from regretless.reports.classifier import MOST_CONFUSED
from regretless.reports.drift import MOST_ALARMS
from regretless.server.api.schemas.shapes import Counted


class ClassMetrics(BaseModel):
    label: Label
    support: int = Field(description="rounds that had this label")
    precision: float | None = Field(description="null if it was never served")
    recall: float | None


class Gain(BaseModel):
    value: float = Field(description="reward a round, less that of uniform choice")
    interval: tuple[float, float] = Field(description="95%")


class Metrics(BaseModel):
    """Of what was served. Each kind of session has its own keys; null means nothing to measure."""

    rounds: int
    error_rate: float | None = None
    baseline_error_rate: float | None = Field(None, description="of always the commonest label")
    log_loss: float | None = None
    auc: float | None = Field(None, description="under the ROC curve, with two classes")
    average_precision: float | None = Field(None, description="of the second of two classes")
    classes: list[ClassMetrics] | None = None
    confusion: list[list[int]] | None = Field(
        None, description=f"by true class, then served; up to {MOST_CONFUSED} classes"
    )
    mae: float | None = None
    rmse: float | None = None
    baseline_mae: float | None = Field(None, description="of predicting the mean so far")
    coverage: float | None = Field(None, description="the share of intervals that held the target")
    mean_loss: float | None = None
    mean_reward: float | None = None
    gain: Gain | None = None


class Drift(BaseModel):
    alarms: list[int] = Field(description=f"the latest {MOST_ALARMS} rounds that raised one")


class ArmMetrics(BaseModel):
    arm: Arm
    pulls: int = Field(description="those rewarded")
    mean: float | None
    interval: tuple[float, float] = Field(description="95%, however often it is read")
    chance_best: float = Field(description="a Bayesian estimate; stop a test by `winner` instead")


class Report(Counted):
    since_round: int = Field(description="above 1 for a session older than its report")
    lifetime: Metrics
    recent: Metrics
    drift: Drift
    warnings: list[str]
    arms: list[ArmMetrics] | None = None
    winner: Arm | None = Field(None, description="null until the test names one")
