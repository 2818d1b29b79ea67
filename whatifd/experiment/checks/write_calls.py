"""The ways in which an output's calls of one tool differ from other outputs'."""

from collections.abc import Collection, Iterable, Iterator

from whatifd.contract import ReplayOutput
from whatifd.traces.arguments import canonical

_Path = tuple[object, ...]
Stray = tuple[str, _Path]
"""What differs, and in which argument. Each is counted apart, so that noise in one cannot hide another."""

NEW_VALUE: Stray = ("new value", ())
_ABSENT = object()


def strays(tool: str, output: ReplayOutput, usual: ReplayOutput, ignored: Collection[str]) -> set[Stray]:
    ours, theirs = (_calls(tool, each, ignored) for each in (output, usual))
    found: set[Stray] = {("more calls" if len(ours) > len(theirs) else "fewer calls", ())}
    if len(ours) == len(theirs):
        changed = [
            (path, new.get(path, _ABSENT))
            for new, old in zip(ours, theirs, strict=True)
            for path in new.keys() | old.keys()
            if new.get(path, _ABSENT) != old.get(path, _ABSENT)
        ]
        found = {("value", path) for path, _ in changed} | {("is", (*path, value)) for path, value in changed}
    return found and found | {("any", ())}


def has_new_value(
    tool: str, output: ReplayOutput, others: Iterable[ReplayOutput], ignored: Collection[str]
) -> bool:
    """Whether it gives an argument a value that none of the others does."""
    known = {item for each in others for call in _calls(tool, each, ignored) for item in call.items()}
    return not all(known.issuperset(call.items()) for call in _calls(tool, output, ignored))


def _calls(tool: str, output: ReplayOutput, ignored: Collection[str]) -> list[dict[_Path, object]]:
    """In an order of their own."""
    calls = [
        {path: value for path, value in _leaves(canonical(span.args)) if not (path and path[0] in ignored)}
        for span in output.tool_spans
        if span.name == tool
    ]
    return sorted(calls, key=lambda call: sorted(map(str, call.items())))


def _leaves(value: object, path: _Path = ()) -> Iterator[tuple[_Path, object]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    elif value is not None:
        yield path, value
