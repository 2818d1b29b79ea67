"""Checks of the config against the selected cases, made before anything is spent."""

from whatifd.pipeline.fork.setup import Setup
from whatifd.types.case import Case
from whatifd.types.errors import ConfigError


def preflight(setup: Setup, cases: list[Case]) -> list[str]:
    """The warnings to print. Raises `ConfigError` for a setting that cannot mean what it says."""
    if unmatched := setup.work.arms.unmatched_edits(cases):
        raise ConfigError(
            f"change.prompt_edits[{unmatched[0]}].find matches the system prompt of none of the "
            f"{len(cases):,} selected cases. Copy the text exactly; whatifd traces --jsonl prints it."
        )
    return []
