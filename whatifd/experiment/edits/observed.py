"""What the replays showed of the code, and what that makes of an edit."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from whatifd.replay.case import UNSEEN_CODE

Standing = Literal["ran", "assumed", "unrun", "untested", "inert"]
"""`assumed` may have run, or ran only in part. `unrun` is within the agent's reach, and `untested` is not."""

Standings = Iterable[tuple[str, Standing]]
"""Edits by name, such as `prompt.txt` or `refund in tools.py`."""


@dataclass(frozen=True, kw_only=True)
class Observed:
    """Each arm's marks are the union of its `Replay.code_ran`. The control's speak for what was deleted.

    Attributes:
        tools: The names of the tools that production has.
        new_tools: Those that only the candidate offers the model.
        hides_tools: The relay answered a tool, so the agent's tool loop was cut short.
        requests_differ: The code edits changed what was asked of the model.
        new_words: The words that most of the candidate's answers hold, and none of the control's.
    """

    candidate: Set[str] = frozenset({UNSEEN_CODE})
    control: Set[str] = frozenset()
    tools: Set[str] = frozenset()
    new_tools: Set[str] = frozenset()
    hides_tools: bool = False
    requests_differ: bool = False
    new_words: Set[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        """Whether the candidate can have used no more than its marks say."""
        return UNSEEN_CODE not in self.candidate

    @cached_property
    def loaded(self) -> list[str]:
        """The candidate's modules and scripts."""
        return sorted(mark.removesuffix("::") for mark in self.candidate if mark.endswith("::"))


def names_tool(code: str, tools: Iterable[str]) -> bool:
    """Whether the code has a tool's name as a word, spelt `get_order`, `getOrder` or the like."""
    return not set(map(_plain, re.findall(r"[\w-]+", code))).isdisjoint(map(_plain, tools))


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", text))


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
