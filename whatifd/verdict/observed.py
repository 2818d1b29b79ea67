"""What a run saw besides its scores, which the verdict and the report both use."""

from typing import Literal

from pydantic import Field

from whatifd.base.record import Record
from whatifd.base.usage import Served
from whatifd.verdict.outcome import Arm


class Failure(Record):
    """A replay or a score that is missing."""

    trace_id: str
    arm: Arm
    stage: Literal["replay", "score"]
    code: str
    kind: Literal["error", "unknown"]
    turn: int | None = None
    step: int | None = None
    summary: str = Field("", description="An exception's type with file and line, or a tool's name.")
    detail: str | None = Field(None, description="Trace content: only under review and forensic.")


class CacheSummary(Record):
    """Counts of the store's use in this run."""

    mode: str = "off"
    replay_hits: int = 0
    replay_misses: int = 0
    score_hits: int = 0
    score_misses: int = 0
    writes: int = 0
    stale_hits: int = Field(0, description="Entries used that were over 30 days old.")
    expired_hits: int = Field(0, description="Entries used past their age limit.")


class ArmStats(Record):
    """Means for each replay of one arm. A figure that the runner does not report is `None`."""

    arm: Arm
    replays: int
    mean_seconds: float | None
    mean_tokens: float | None
    mean_cost_usd: float | None
    tool_use: dict[str, dict[Served, int]] = Field(description="How each tool's calls were served.")
    mean_turns: float | None = Field(None, description="Turns to the end of a whole conversation.")
    simulated_turn_share: float | None = Field(
        None, description="The share of the user's messages in them that were simulated."
    )
