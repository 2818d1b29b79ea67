"""The trust floor, the guards and the verdict. Nothing here reads or writes anything."""

from whatifd.decision.facts import CohortPlan, Decision, Facts, MetricSpec
from whatifd.decision.sample_size import too_small
from whatifd.decision.slices import slices_of
from whatifd.decision.verdict import decide

__all__ = ["CohortPlan", "Decision", "Facts", "MetricSpec", "decide", "slices_of", "too_small"]
