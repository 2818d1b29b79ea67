"""Run records, and the comparison of one run with another."""

from whatifd.types.record import Record


class History(Record):
    """How a run stands against the earlier runs of its experiment."""
