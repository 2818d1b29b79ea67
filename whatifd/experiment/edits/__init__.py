"""How the working tree differs from the base commit, and which of that a replay ran."""
