"""A rule is one change, and the way to find what it touches in a trace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

from whatifd.impact.activity import Activity
from whatifd.impact.records import RANK, Change, ChangeKind, Component, Severity

_LIKELY_RENAME = 0.6
_MAX_RENAMES = 10


class Hit(NamedTuple):
    """`message` is the place in the conversation, or `None` for all of it. A reason holds no content."""

    severity: Severity
    reason: str
    message: int | None = None


Probe = Callable[[Activity], Iterable[Hit]]


@dataclass(frozen=True)
class ChangeRule:
    """The change's severity is the worst that it could do, which stands where there are no traces."""

    change: Change
    probe: Probe


def rule(
    component: Component,
    name: str | None,
    kind: ChangeKind,
    summary: str,
    worst: Severity,
    probe: Probe = lambda _: (),
    *,
    renamed_to: str | None = None,
    share_rewritten: float | None = None,
) -> ChangeRule:
    summary += f"; probably renamed to {renamed_to}" if renamed_to else ""
    change = Change(
        component=component,
        name=name,
        kind=kind,
        summary=summary,
        severity=worst,
        renamed_to=renamed_to,
        share_rewritten=share_rewritten,
    )
    return ChangeRule(change, probe)


def everywhere(severity: Severity, reason: str) -> Probe:
    hits = (Hit(severity, reason),)
    return lambda _: hits


def worst_of(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=RANK.__getitem__, default="low")


def likely_rename(name: str, likeness: Mapping[str, float]) -> str | None:
    """The added name that a removed one probably became, given how alike their contents are, from 0 to 1."""
    nearest = nlargest(_MAX_RENAMES, likeness.items(), key=itemgetter(1))
    scores = {new: 0.35 * SequenceMatcher(None, name, new).ratio() + 0.65 * alike for new, alike in nearest}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= _LIKELY_RENAME else None
