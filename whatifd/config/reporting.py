"""The `reporting` section."""

from datetime import date, datetime
from typing import Literal, Self, cast, get_args

from pydantic import Field, model_validator

from whatifd.base.record import Record
from whatifd.errors import ConfigError

Profile = Literal["minimal", "default", "review", "forensic"]


class ForensicAcknowledgment(Record):
    """Who agreed that reports hold all trace content, and why."""

    accepted_by: str = Field(min_length=1, description="Who agreed.")
    accepted_at: date | datetime = Field(description="When.")
    reason: str = Field(min_length=1, description="Why.")


class ReportingConfig(Record):
    """What reports hold."""

    profile: Profile = Field("default", description="How much trace content reports hold.")
    forensic_acknowledgment: ForensicAcknowledgment | None = None
    write_scores: bool = Field(False, description="Write each trace's scores back to Langfuse.")

    @model_validator(mode="after")
    def _forensic_is_acknowledged(self) -> Self:
        if self.profile == "forensic" and not self.forensic_acknowledgment:
            raise ValueError(
                "the forensic profile puts all trace content in reports. Add a forensic_acknowledgment "
                "block with accepted_by, accepted_at and reason, or use the review profile."
            )
        return self

    def profile_for(self, asked: str | None) -> Profile:
        """The profile of a run that was given `--profile asked`, or none."""
        profile = asked or self.profile
        if profile not in get_args(Profile):
            raise ConfigError(f"{profile!r} is not a profile. Use one of {', '.join(get_args(Profile))}.")
        if profile == "forensic" and not (asked and self.forensic_acknowledgment):
            raise ConfigError(
                "The forensic profile puts all trace content in reports. It needs both --profile forensic "
                "and a reporting.forensic_acknowledgment block with accepted_by, accepted_at and reason."
            )
        return cast(Profile, profile)
