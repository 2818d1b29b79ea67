"""Finding, among all the traces of a cohort, the turns that are about some words or in some slice."""

from whatifd.traces.search.finder import Hit, Search, open_search

__all__ = ["Hit", "Search", "open_search"]
