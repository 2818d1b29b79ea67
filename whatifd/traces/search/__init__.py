"""Finding, among all the traces of a cohort, the turns that are about some words or in some slice."""

from whatifd.traces.search.catalog import Hit
from whatifd.traces.search.finder import Search, open_search

__all__ = ["Hit", "Search", "open_search"]
