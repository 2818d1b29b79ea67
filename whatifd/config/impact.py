"""The `impact` section."""

from pydantic import Field

from whatifd.types.record import Record


class ImpactConfig(Record):
    """The agent's manifest, and what it is compared with."""

    manifest: str = Field(description="A YAML or JSON file, or a python:module:factory.")
    baseline: str | None = Field(None, description="A manifest file or a git ref to compare with.")
