"""An exported table's columns under their own names, though the header was retyped."""

from whatifd.traces.formats.values import Record
from whatifd.traces.tables import Row


def snake_cased(record: Record) -> Record:
    """A table's row with `Span ID` as `span_id`. What follows a dot is someone's own name, and stays."""
    if not isinstance(record, Row):
        return record
    parts = ((name.partition("."), cell) for name, cell in record.items())
    row = Row((head.lower().replace(" ", "_") + dot + rest, cell) for (head, dot, rest), cell in parts)
    row.decimal_comma = record.decimal_comma
    return row
