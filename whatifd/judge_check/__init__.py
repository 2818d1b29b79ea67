"""`whatifd judge-check`: measuring a scorer, and what that means for a verdict."""
