"""Saved cases: turns of traces, kept in a file to be replayed against every change."""
