"""The `impact` section."""

from pydantic import Field, field_validator

from whatifd.base.record import Record
from whatifd.config.filter import has_term
from whatifd.errors import ConfigError


class ImpactConfig(Record):
    """The agent's manifest, and what it is compared with."""

    manifest: str = Field(min_length=1, description="A YAML or JSON file, or a python:module:factory.")
    baseline: str | None = Field(
        None, min_length=1, description="A manifest, a recorded one's id, or a git ref."
    )
    filter: str | None = Field(
        None, description="Picks the agent's traces, where the source has others' too."
    )
    prompt_threshold: float = Field(
        0.1, ge=0, le=1, description="A section with a larger share of its words rewritten is medium."
    )
    pass_score: float = Field(0.5, description="A trace scored below this counts as failing.")
    factory_seconds: float = Field(60, gt=0, description="How long a python: factory may take.")

    @field_validator("filter")
    @classmethod
    def _is_a_filter(cls, text: str | None) -> str | None:
        try:
            if has_term(text, "affected"):
                raise ValueError(
                    "affected: is what impact finds out, so it cannot pick the traces. Remove it."
                )
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return text
