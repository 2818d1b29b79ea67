"""A case's tool calls for the terminal, with what the candidate did differently."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from json import dumps

from click import style

from whatifd.report.alignment import aligned_calls
from whatifd.report.data import CallEvidence, Evidence
from whatifd.report.terminal import wrapped
from whatifd.report.text import terminal
from whatifd.traces.messages import parse_structure
from whatifd.verdict.outcome import Arm

_ABSENT = object()


def call_lines(evidence: Evidence, missed: Collection[Arm]) -> list[str]:
    """Each call once, with the arms that made it. `missed` are the arms that a tool miss stopped."""
    arms, lines = evidence.arms, []
    rows = aligned_calls(arms)
    for number, row in enumerate(rows, 1):
        calls = {arm: arms[arm].tool_calls[index] for arm, index in row.items()}
        going_on = {arm for later in rows[number:] for arm in later}
        stopped = [arm for arm in arms if arm not in row and arms[arm].partial and arm not in going_on]
        absent = [arm for arm in arms if arm not in row and arm not in stopped]
        notes = [f"not called by {', '.join(absent)}"] if absent else []
        notes += [f"{', '.join(stopped)} stopped before this"] if stopped else []
        note = style(f" ({'; '.join(notes)})", fg="yellow") if notes else ""
        lines.append(f"  {number}. {terminal(next(iter(calls.values())).name)}{note}")
        variants: dict[tuple[str, str], list[str]] = {}
        for arm, call in calls.items():
            variants.setdefault((call.args, _result(call, is_missed=arm in missed)), []).append(arm)
        for (args, result), names in variants.items():
            lines += wrapped(f"{', '.join(names)}: {args}", "     ") + wrapped(f"-> {result}", "       ")
        if (before := calls.get(evidence.reference)) and (after := calls.get("candidate")):
            marks = (line for change in _changes(before, after) for line in wrapped(change, "     "))
            lines += [style(line, fg="yellow") for line in marks]
    return lines


def _result(call: CallEvidence, *, is_missed: bool) -> str:
    if call.output is None:
        return "no recorded result" if is_missed else "no result"
    return f"error: {call.output}" if call.error else call.output


def _changes(before: CallEvidence, after: CallEvidence) -> Iterator[str]:
    for path, old, new in _differences(parse_structure(before.args), parse_structure(after.args)):
        yield f"changed {path.lstrip('.') or 'arguments'}: {old and f'[-{old}-]'}{new and f'{{+{new}+}}'}"
    if None not in (before.output, after.output) and (before.output, before.error) != (
        after.output,
        after.error,
    ):
        yield "the candidate got a different result"


def _differences(old: object, new: object, path: str = "") -> Iterator[tuple[str, str, str]]:
    """Each value that differs, by its path, as JSON. One that a side lacks is empty."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, (first, second) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _differences(first, second, f"{path}[{index}]")
    else:
        was, now = ("" if value is _ABSENT else dumps(value, ensure_ascii=False) for value in (old, new))
        if was != now:
            yield path, was, now
