"""`whatifd review`: blind labels on a run's pairs, and what they mean for its verdict."""
