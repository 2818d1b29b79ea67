"""The limits that a verdict is held to."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from whatifd.base.record import Record


class DecisionPolicy(Record):
    """How much harm blocks a change, and how much gain counts. Scores are on a 0..1 scale."""

    practical_delta_epsilon: float = Field(
        0.05, ge=0, lt=1, description="A smaller move on one trace counts as unchanged."
    )
    max_baseline_regression_ratio: float = Field(
        0.10, ge=0, le=1, description="The share of baseline traces that may get worse."
    )
    min_failure_improvement_ratio: float = Field(
        0.50, ge=0, lt=1, description="The share of failures that the change must fix."
    )
    max_mean_drop: float = Field(0.05, ge=0, le=1, description="How far the baseline's mean may fall.")
    critical_mean_drop: float = Field(
        0.15, gt=0, le=1, description="A fall that the evidence must rule out before a Ship."
    )
    confidence: float = Field(0.95, ge=0.5, le=0.999, description="The confidence of each one-sided bound.")
    max_ci_width: float | None = Field(None, gt=0, description="A wider interval cannot Ship.")
    cluster_key: str = Field(
        "auto",
        description="Traces that share it are resampled together: auto (session_id), none, user_id "
        "or metadata.<key>.",
    )
    slice_key: str | None = Field(None, description="A metadata key to break the delta down by.")
    max_slice_drop: float = Field(
        0.25, ge=0, le=1, description="A tag, tool or slice_key value that clearly falls further cannot Ship."
    )
    max_latency_growth: float | None = Field(
        None, ge=0, description="How much slower the candidate may be; 0.2 is 20%."
    )
    max_token_growth: float | None = Field(None, ge=0, description="The same limit for tokens.")
    max_cost_growth: float | None = Field(None, ge=0, description="The same limit for cost.")
    max_turn_growth: float | None = Field(
        None, ge=0, description="The same limit for the turns of a whole conversation."
    )

    @field_validator("cluster_key")
    @classmethod
    def _known_cluster_key(cls, key: str) -> str:
        if key not in ("auto", "none", "user_id") and not key.partition("metadata.")[2]:
            raise ValueError(f"{key!r} is not a cluster key. Use auto, none, user_id or metadata.<key>.")
        return key

    @model_validator(mode="after")
    def _drops_in_order(self) -> Self:
        if self.max_mean_drop > self.critical_mean_drop:
            raise ValueError(
                "max_mean_drop is above critical_mean_drop. Lower the first or raise the second."
            )
        return self


class TrustFloor(Record):
    """The evidence that any verdict needs. Each limit can be made stricter, never weaker."""

    min_usable_units: int = Field(5, ge=5, description="Usable clusters in each required cohort.")
    min_usable_ratio: float = Field(0.5, ge=0.5, le=1, description="The share of selected traces usable.")
    min_control_ratio: float = Field(
        1 / 3, ge=1 / 3, le=1, description="The baseline's control mean, as a share of its recorded mean."
    )
    min_room_ratio: float = Field(
        0.5, ge=0.5, le=1, description="The share of the failure cohort with room to improve."
    )
    max_cache_age_days: float = Field(
        90, gt=0, le=90, description="The age at which a stored result expires."
    )
