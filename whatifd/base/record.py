"""The base of every record that is validated or written as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen, with no unknown keys and no NaN."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )
