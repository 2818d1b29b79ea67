"""A mean with its bounds, as statistics give it and reports hold it."""

from whatifd.base.record import Record


class Estimate(Record):
    """A mean with its one-sided bounds, over `count` cases."""

    mean: float
    ci_lower: float
    ci_upper: float
    count: int


TOLERANCE = 1e-9
"""Added to every limit, so that 0.95 - 0.90 is not more than 0.05."""
