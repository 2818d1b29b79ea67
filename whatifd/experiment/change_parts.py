"""What a change is made of, by which a later run knows that an edit left some of it in place."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from whatifd.experiment.arms import Arms
from whatifd.replay.case import Case
from whatifd.replay.cases import system_texts
from whatifd.replay.variant import Variant

_Words = tuple[str, ...]
Part = tuple[object, ...]
"""A place, such as the prompt or a file, and then what changes there."""
_SENTENCE_END = re.compile(r"[.!?]\s|[\n\u3002]")


def parts_of(arms: Arms, cases: Sequence[Case], files: Iterable[Path]) -> list[Part]:
    """Its sentences, settings and lines of code. `files` are the edited files that count."""
    return [*_of_prompts(arms, cases), *_of_settings(arms, cases), *_of_code(arms, files)]


def agent_of(arms: Arms, cases: Sequence[Case]) -> object:
    """What tells the agent from others under any config: its usual sentences, or else its runner."""
    seen = Counter(words for case in cases for words in _sentences(arms.control.variant, case))
    target = arms.config.target
    usual = sorted(words for words, n in seen.items() if 2 * n > len(cases))
    return usual or (target.runner if target.runs_users_code else None)


def _of_prompts(arms: Arms, cases: Sequence[Case]) -> Iterator[Part]:
    """Only sentences that change in most cases, and so none that holds one customer's details."""
    added, removed, differing = Counter[_Words](), Counter[_Words](), 0
    for case in cases:
        old, new = (_sentences(arm.variant, case) for arm in (arms.control, arms.candidate))
        added.update(new - old)
        removed.update(old - new)
        differing += old != new
    common = [{words for words, n in each.items() if 2 * n > differing} for each in (removed, added)]
    return _changes("prompt", *common)


def _sentences(variant: Variant, case: Case) -> set[_Words]:
    first = variant.settings(case).system_prompt or variant.original.prompt(case) or ""
    text = "\n".join([first, *(variant.edits.edited(later)[0] for later in system_texts(case)[1:])])
    return {words for each in _SENTENCE_END.split(text) if (words := tuple(re.findall(r"\w+", each.lower())))}


def _of_settings(arms: Arms, cases: Sequence[Case]) -> Iterator[Part]:
    variant = arms.candidate.variant
    edits = variant.edits
    if edits.model:
        yield "model", edits.model.rpartition("/")[2]
    yield from (("override", *item) for item in edits.overrides.items())
    yield from (("provider's tool", tool) for tool in edits.provider_tools or ())
    if edits.tools is not None:
        old = [tool for case in cases for tool in variant.original.tools(case)]
        yield from (("tool", tool) for tool in edits.tools if tool not in old)
        names = [{tool["function"]["name"] for tool in tools} for tools in (old, edits.tools)]
        yield from (("no tool", name) for name in names[0] - names[1])


def _of_code(arms: Arms, files: Iterable[Path]) -> Iterator[Part]:
    if not (arms.config.target.runs_users_code and (edits := arms.choice.edits)):
        return
    yield from (("packages", name) for name in edits.packages)
    for path in files:
        if not (hunks := edits.hunks_of(path)):
            yield edits.name(path), edits.version(path)
        old, new = (_lines("\n".join(getattr(hunk, side) for hunk in hunks)) for side in ("old", "new"))
        yield from _changes(edits.name(path), old - new, new - old)


def _lines(code: str) -> set[_Words]:
    """Not one such as `else:`, which unrelated edits share."""
    lines = (line for line in code.splitlines() if len(re.findall(r"\w+", line)) > 1)
    return {tuple(re.findall(r"\w+|[^\w\s\"']", re.split(r"\s(?:#|//) ", line)[0])) for line in lines}


def _changes(place: str, removed: set[_Words], added: set[_Words]) -> Iterator[Part]:
    """What was reworded does not count as removed, or any two rewordings would share a part."""
    yield from ((place, "added", words) for words in added)
    kept = list(map(set, added))
    for words in removed:
        if not any(2 * len(each.intersection(words)) > len(set(words)) for each in kept):
            yield place, "removed", words
