"""`whatifd diff`: a verdict on two sets of scores."""
