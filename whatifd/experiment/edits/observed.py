"""What the replays showed of the code, and what that makes of an edit."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from whatifd.replay.case import UNSEEN_CODE

Standing = Literal["ran", "assumed", "unrun", "untested", "inert"]
"""`assumed` may have run, or ran only in part. `unrun` is within the agent's reach, and `untested` is not."""

Phrase = tuple[str, str]

SETTING = r"(?:[a-z0-9/][\w./:@-]*|[A-Z][A-Z0-9_]+|[A-Z][A-Za-z_.-]*[\d/][\w./:@-]*)"
"""A pattern for a string that is no wording, such as a model's name, an address or a key."""

WORST_FIRST: tuple[Standing, ...] = ("unrun", "untested", "assumed", "ran", "inert")


class Edit(NamedTuple):
    """`name` is such as `prompt.txt` or `refund in tools.py`. `old` and `new` are its text, where needed."""

    name: str
    standing: Standing
    old: str = ""
    new: str = ""


class SchemaChange(NamedTuple):
    """A tool's parameter that differs in more than its description, with the terms that differ.

    It `is_narrower` if it lets the model send nothing of a new kind.
    """

    tool: str
    parameter: str
    terms: frozenset[str]
    is_narrower: bool = True


@dataclass(frozen=True, kw_only=True)
class Observed:
    """Each arm's marks are the union of its `Replay.code_ran`. The control's speak for what was deleted.

    Attributes:
        tools: The names of the tools that production has.
        new_tools: Those that only the candidate offers the model.
        dropped_tools: Those that only the control offers it.
        functions: Those that either arm offers with a schema, which a provider's own tools lack.
        handled_tools: Those whose calls reached the candidate's own code.
        calls_no_tool: The candidate offers tools and the model called none, so its loop never went round.
        hides_tools: The relay answered a tool, so the agent's tool loop was cut short.
        bypasses_relay: The candidate made no model call that we could see.
        needs_files, unreached: As in `Replay`.
        request_keys: The settings in either arm's requests, at any depth, as `plain_name` spells them.
        models: The models that those name, without a provider.
        requests_differ: The code edits changed what was asked of the model.
        schema_changes: What they changed in the tools' parameters.
        asked_terms: How often they added each word or number to the requests, or took it from them.
        asked_before, asked_after: The phrases of each text that they changed there, as it was and is.
        given: The system prompt and the model that `change` gives the candidate.
        new_words: The words that most of the candidate's answers hold, and none of the control's.
    """

    candidate: Set[str] = frozenset({UNSEEN_CODE})
    control: Set[str] = frozenset()
    tools: Set[str] = frozenset()
    new_tools: Set[str] = frozenset()
    dropped_tools: Set[str] = frozenset()
    functions: Set[str] = frozenset()
    handled_tools: Set[str] = frozenset()
    calls_no_tool: bool = False
    hides_tools: bool = False
    bypasses_relay: bool = False
    needs_files: Mapping[str, bool] = field(default_factory=dict)
    unreached: Set[str] = frozenset()
    request_keys: Set[str] = frozenset()
    models: Set[str] = frozenset()
    requests_differ: bool = False
    schema_changes: Set[SchemaChange] = frozenset()
    asked_terms: Mapping[str, int] = field(default_factory=dict)
    asked_before: Set[Phrase] = frozenset()
    asked_after: Set[Phrase] = frozenset()
    given: Set[str] = frozenset()
    new_words: Set[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        """Whether the candidate can have used no more than its marks say."""
        return UNSEEN_CODE not in self.candidate

    def names_only_a_changed_tool(self, words: Iterable[str]) -> bool:
        """Whether they name a tool that was added or dropped, and no other."""
        changed, code = self.new_tools | self.dropped_tools, " ".join(w for w in words if " " not in w)
        return bool(changed) and names_tool(code, changed) and not names_tool(code, self.tools - changed)

    @cached_property
    def loaded(self) -> list[str]:
        """The candidate's modules and scripts."""
        return sorted(mark.removesuffix("::") for mark in self.candidate if mark.endswith("::"))


def names_tool(code: str, tools: Iterable[str]) -> bool:
    """Whether the code has a tool's name as a word, spelt `get_order`, `getOrder` or the like."""
    return not set(map(_plain, re.findall(r"[\w-]+", code))).isdisjoint(map(_plain, tools))


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", text))


def terms_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"\\[nt]", " ", text))


def phrases_of(text: str) -> set[Phrase]:
    """Each term with the next."""
    return set(pairwise(terms_of(text)))


def changed_terms(old: str, new: str) -> Counter[str]:
    """How much more often one text has each word or number than the other."""
    was, now = (Counter(terms_of(text)) for text in (old, new))
    return (was - now) + (now - was)


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
