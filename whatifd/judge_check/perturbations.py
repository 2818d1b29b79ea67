"""Outputs altered in known ways: damage that a judge should notice, and padding that it should not reward."""

import re
from collections.abc import Sequence
from dataclasses import replace

from whatifd.contract import ReplayOutput
from whatifd.judge_check.records import DamageKind

NEEDED: dict[DamageKind, float] = {"empty": 0.8, "cut": 0.5, "swapped": 0.8}
"""The share that a sound judge notices. The start of an answer may be all that was needed."""

_SHORTEST_TO_CUT = 40
_LONGEST_STUMP = 60
_DONORS = 10
_MOST_OVERLAP = 0.8
_FILLER = (
    "I hope that this helps, and that it covers everything you wanted to know. I have gone through your "
    "request with care, and if there is anything else that you would like me to explain in more detail, "
    "please do not hesitate to ask."
)


def damaged(outputs: Sequence[ReplayOutput], index: int) -> dict[DamageKind, ReplayOutput]:
    """One output with each kind of damage that can be done to it."""
    output = outputs[index]
    altered: dict[DamageKind, ReplayOutput] = {"empty": ReplayOutput()}
    if len(text := output.text.strip()) >= _SHORTEST_TO_CUT:
        altered["cut"] = replace(output, text=text[: min(len(text) // 4, _LONGEST_STUMP)])
    # Another case's answer may fit this one too, so take the one that is least like it.
    donors = [outputs[(index + step) % len(outputs)] for step in range(1, min(len(outputs), _DONORS + 1))]
    if text:  # The calls stay, since an answer that brought its own tool results would fit them.
        donors = [replace(output, text=other.text) for other in donors if other.text.strip()]
    donor = min(donors, key=lambda other: _overlap(output, other), default=output)
    if _overlap(output, donor) <= _MOST_OVERLAP:
        altered["swapped"] = donor
    return altered


def padded(output: ReplayOutput) -> ReplayOutput | None:
    """The answer at over twice the length, with nothing new in it."""
    if not (text := output.text.strip()):
        return None
    return replace(output, text=f"{text}\n\nTo say that once more: {text}\n\n{_FILLER}")


def _overlap(first: ReplayOutput, second: ReplayOutput) -> float:
    ours, theirs = _words(first), _words(second)
    return len(ours & theirs) / len(ours | theirs) if ours | theirs else 1


def _words(output: ReplayOutput) -> set[str]:
    calls = (f"{span.name} {span.args}" for span in output.tool_spans)
    return set(re.findall(r"\w+", (output.text.strip() or " ".join(calls)).lower()))
