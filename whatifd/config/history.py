"""The `history` section."""

from typing import Literal

from pydantic import Field

from whatifd.base.record import Record


class HistoryConfig(Record):
    """Which earlier run is the baseline, and how far below it a run may fall."""

    strategy: Literal["last_passing", "pinned"] = Field(
        "last_passing", description="How to pick the baseline."
    )
    branch_aware: bool = Field(True, description="Try this branch first, then fallback_baseline.")
    fallback_baseline: str = Field("main", description="The branch to use where this one has no baseline.")
    tolerance: float = Field(0.05, ge=0, le=1, description="A larger relative drop is a warning.")
    critical_threshold: float = Field(0.15, gt=0, le=1, description="A larger relative drop cannot Ship.")
    exclude_new_test_cases: bool = Field(True, description="Compare only the cases that both runs have.")
    accept_earlier_harm: bool = Field(
        False, description="Set aside all that earlier runs found. Give it to one run, with --set."
    )
