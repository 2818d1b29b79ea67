"""Which copy of a user's agent runs."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Code:
    """By default the working tree, under `target.python`.

    Attributes:
        checkout: A copy of the whole repository at another commit.
        python: An interpreter of its own, as `control.python` names one.
        fingerprint: What tells the checkout's code from any other, for the store.
    """

    checkout: Path | None = None
    python: str | None = None
    fingerprint: str | None = None
