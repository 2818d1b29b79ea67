"""A change as a list of edits, each of which can be left out."""
