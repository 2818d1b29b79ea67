"""Trying a change on the traffic where it may bite, which a random sample barely holds."""
