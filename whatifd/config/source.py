"""The `source` and `selection` sections."""

from typing import Literal, Self

from pydantic import Field, model_validator

from whatifd.config.fields import PythonReference, Strings
from whatifd.types.record import Record


class SourceConfig(Record):
    """Where the traces come from."""

    adapter: Literal["file", "langfuse", "phoenix", "python"] = Field(
        "file", description="The kind of source."
    )
    path: Strings = Field(default_factory=list, description="Files, folders or globs.")
    format: str | None = Field(None, description="The files' format, where their content does not tell.")
    fields: dict[str, Strings] = Field(default_factory=dict, description="Our field names mapped to yours.")
    turns: Literal["one", "last", "all"] = Field("one", description="Which turns of a trace to replay.")
    max_scan: int = Field(2000, ge=1, description="The most candidates that a live source scans.")
    spans_provider: PythonReference | None = Field(None, description="A callable that yields spans.")
    traces_provider: PythonReference | None = Field(None, description="A callable that yields traces.")


class CohortConfig(Record):
    """One cohort's sample."""

    limit: int = Field(30, ge=1, description="How many traces always run.")
    max_limit: int | None = Field(None, ge=1, description="An undecided cohort grows up to this many.")
    filter: str | None = Field(None, description="Terms joined by commas, all of which must hold.")

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        if self.max_limit is not None and self.max_limit < self.limit:
            raise ValueError(f"max_limit is below limit ({self.limit}). Raise it, or leave it out.")
        return self


class FailureCohortConfig(CohortConfig):
    """The sample of traces that the change should fix."""

    limit: int = Field(20, ge=1, description="How many traces always run.")


class SelectionConfig(Record):
    """Which traces are replayed."""

    seed: int = Field(0, ge=0, description="Fixes the sample and the intervals.")
    score_name: str | None = Field(None, description="The score that filters read, where there are several.")
    failure_cohort: FailureCohortConfig = Field(default_factory=FailureCohortConfig)
    baseline_cohort: CohortConfig = Field(default_factory=CohortConfig)
