"""Names in the config that no trace has. One that is nearly a name in the traces is a slip."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial

from whatifd.errors import ConfigError
from whatifd.traces.trace import Trace
from whatifd.types.policy import DecisionPolicy

_MOST_REMEMBERED = 10_000
_SHORT, _LONG = 4, 10


@dataclass(frozen=True, eq=False)
class Name:
    """`text` is the name as it is written under the config's `key`. `among` lists a trace's like names.

    A name with advice under `if_absent` must be in some trace, even where no other is close to it.
    `is_elsewhere` tells whether something other than the traces vouches for the name.
    """

    key: str
    text: str
    among: Callable[[Trace], Iterable[str]]
    if_absent: str | None = None
    is_elsewhere: Callable[[str], bool] = lambda _: False


class Spelling:
    """Watches traces go by, until it has seen each name."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._names = list(names)
        self._unseen: dict[Name, set[str]] = {name: set() for name in self._names}

    def observe(self, traces: Collection[Trace]) -> None:
        for name, others in list(self._unseen.items()):
            found = {text for trace in traces for text in name.among(trace)}
            if name.text in found:
                del self._unseen[name]
            elif len(others) < _MOST_REMEMBERED:
                others.update(found)

    def search(self, traces: Iterable[Trace]) -> None:
        """Read only as far as it takes."""
        for trace in traces:
            self.observe([trace])
            if not self._unseen:
                return

    def problems(self) -> Iterator[str]:
        for name, others in self._unseen.items():
            # A config that has both of two similar names means both.
            others = others - {other.text for other in self._names if other.key == name.key}
            meant = min((other for other in others if _is_slip(name.text, other)), default=None)
            advice = f"Did you mean {meant!r}? Correct it, or remove it." if meant else name.if_absent
            if advice and not name.is_elsewhere(name.text):
                yield f"{name.key}: no trace has {name.text!r}. {advice}"

    def check(self) -> None:
        if problems := list(self.problems()):
            raise ConfigError("\n".join(problems))


def policy_names(policy: DecisionPolicy, section: str) -> Iterator[Name]:
    """The keys that group traces. Without its clusters, a verdict would count each trace as evidence."""
    if policy.cluster_key not in ("auto", "none"):
        advice = "Name a key that the traces have, or remove it."
        yield Name(f"{section}.cluster_key", policy.cluster_key, _cluster_keys, advice)
    if policy.slice_key:
        prefix = "metadata." if policy.slice_key.startswith("metadata.") else ""
        yield Name(f"{section}.slice_key", policy.slice_key, partial(_metadata_keys, prefix))


def _cluster_keys(trace: Trace) -> list[str]:
    return [*_metadata_keys("metadata.", trace), *([] if trace.user_id in (None, "") else ["user_id"])]


def _metadata_keys(prefix: str, trace: Trace) -> list[str]:
    return [f"{prefix}{key}" for key, value in trace.metadata.items() if value is not None and value != ""]


def _is_slip(typed: str, known: str) -> bool:
    """They differ in case, punctuation or a letter, or in two if long. Other digits make another name."""
    if re.findall(r"\d+", typed) != re.findall(r"\d+", known):
        return False
    one, other = (re.sub(r"^metadata\.|[\W_]", "", text.casefold()) for text in (typed, known))
    shorter, longer = sorted(map(len, (one, other)))
    allowed = 0 if longer < _SHORT else 1 if shorter < _LONG else 2
    if longer - shorter > allowed:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return longer - shared <= allowed
