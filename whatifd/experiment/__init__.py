"""A session that evaluates variants on cases, and `fork` on top of it."""
