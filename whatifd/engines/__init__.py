"""Where replays, model calls and scorers are executed."""
