"""How much one call or one session may ask for. Each limit is also a setting."""

from pydantic import BaseModel, Field

from regretless.errors import OverLimit

MIB = 2**20
MAX_MAGNITUDE = 1e30


class Limits(BaseModel):
    max_body_bytes: int = Field(64 * MIB, gt=0, description="a request body, after gzip")
    max_import_bytes: int = Field(1024 * MIB, gt=0, description="the body of an import")
    max_unpacked_bytes: int = Field(512 * MIB, gt=0, description="a body's values, once read")
    max_pending_bytes: int = Field(512 * MIB, gt=0, description="all large bodies under way")
    max_nesting: int = Field(16, gt=0, description="depth of lists and objects in JSON")
    max_batch_rows: int = Field(1_000_000, gt=0, description="rounds in a batch")
    max_batch_values: int = Field(
        50_000_000, gt=0, description="non-zero features in a batch, or numbers in its reply"
    )
    max_features: int = Field(2**24, gt=0, lt=2**31 - 1, description="features of a session")
    max_classes: int = Field(10_000, gt=0, description="classes of a session")
    max_arms: int = Field(10_000, gt=0, description="arms of a session, retired ones included")
    max_model_bytes: int = Field(512 * MIB, gt=0, description="the arrays of one model")
    max_open_rounds: int = Field(1_000_000, gt=0, description="open rounds of a session")
    max_open_bytes: int = Field(512 * MIB, gt=0, description="memory of a session's open rounds")
    max_units: int = Field(2_000_000, gt=0, description="units that a bandit keeps on their arms")
    max_id_length: int = Field(256, gt=0, le=512, description="characters in an id or a key")
    max_queued_bytes: int = Field(512 * MIB, gt=0, description="writes waiting for the disk")
    max_history_jobs: int = Field(
        2, gt=0, description="forks, erasures and other such jobs of one size at once; more wait"
    )
    max_history_seconds: int = Field(300, gt=0, description="one fork, audit or evaluation")
    max_fork_bytes: int = Field(1024 * MIB, gt=0, description="history that one fork replays")
    max_audit_values: int = Field(
        20_000_000, gt=0, description="non-zero features, scores or weights that an audit holds"
    )

    def enforce(self, limit: str, amount: int, subject: str, advice: str = "") -> None:
        """Refuse `amount` of `subject` if it is over the limit with this name."""
        allowed = getattr(self, limit)
        if amount > allowed:
            remedy = f"{advice}, or raise" if advice else "Raise"
            raise OverLimit(
                f"{subject}: {amount:,} is over the limit of {allowed:,}. "
                f"{remedy} REGRETLESS_{limit.upper()}.",
                limit=limit,
            )


# What was acknowledged under higher limits must still load under lower ones.
UNLIMITED = Limits.model_construct(None, **dict.fromkeys(Limits.model_fields, 2**62))
