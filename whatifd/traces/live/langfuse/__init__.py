"""A live Langfuse project: its traces, its managed prompts, and scores written back to it."""
