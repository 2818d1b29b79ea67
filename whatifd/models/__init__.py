"""The one way to call a model: Inspect AI, behind retries, a rate limit and a budget."""
