"""Where and on what a run was made."""

from datetime import UTC, datetime
from secrets import token_hex
from typing import Literal

from pydantic import Field

from whatifd import __version__
from whatifd.base.record import Record

Shape = Literal["failure_rescue", "regression_check"]


def _new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(3)}"


class Fingerprints(Record):
    """Content hashes that tell what differs between two runs. `None` is unknown, not unchanged."""

    agent: str | None = None
    model: str | None = None
    judge: str | None = None
    rubric: str | None = None
    cases: str | None = None
    data: str | None = None


class RunManifest(Record):
    """The identity of one run."""

    experiment_shape: Shape = "failure_rescue"
    experiment: str = Field("default", description="Names the history and the pull request comment.")
    run_id: str = Field(default_factory=_new_run_id)
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float | None = None
    seed: int = 0
    whatifd_version: str = __version__
    config_path: str | None = Field(None, description="Relative to the working directory.")
    source: str | None = Field(None, description="The files or the host that the traces came from.")
    runner: str | None = None
    branch: str | None = None
    commit: str | None = None
    fingerprints: Fingerprints = Field(default_factory=Fingerprints)
