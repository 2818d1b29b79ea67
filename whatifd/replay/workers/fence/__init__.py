"""Keeping programs that cannot be watched from within to the relay, if a tool must not run."""
