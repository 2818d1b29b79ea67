"""Choosing among several candidates: the cheapest, the fastest or the best that is no worse."""
