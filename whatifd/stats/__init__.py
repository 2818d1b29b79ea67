"""Intervals, sequential looks and sample sizes: arrays in, numbers out."""

from whatifd.stats.intervals import Sample, bounds, numbered, units_needed
from whatifd.stats.looks import look_level, look_sizes

__all__ = ["Sample", "bounds", "look_level", "look_sizes", "numbered", "units_needed"]
