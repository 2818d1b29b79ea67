"""The pool under the name that the search still imports."""

from whatifd.traces.live.pool import LivePool as LangfusePool

__all__ = ["LangfusePool"]
