"""The result of `whatifd impact`."""

from whatifd.types.record import Record


class ImpactReport(Record):
    """Which recorded traces a change to the agent's manifest touches."""
