"""The `impact` section."""

from pydantic import Field

from whatifd.base.record import Record


class ImpactConfig(Record):
    """The agent's manifest, and what it is compared with."""

    manifest: str = Field(min_length=1, description="A YAML or JSON file, or a python:module:factory.")
    baseline: str | None = Field(None, min_length=1, description="A manifest or a git ref to compare with.")
    prompt_threshold: float = Field(
        0.1, ge=0, le=1, description="A section with a larger share of its words rewritten is medium."
    )
    pass_score: float = Field(0.5, description="A trace scored below this counts as failing.")
    factory_seconds: float = Field(60, gt=0, description="How long a python: factory may take.")
