"""The names of the groups that a trace is in."""

from collections.abc import Iterable

from whatifd.traces.trace import Trace


def slice_names(trace: Trace, slice_key: str | None, tools: Iterable[str]) -> tuple[str, ...]:
    """One for each tag, each of `tools`, and the trace's value of `decision.slice_key`."""
    names = [f"tag:{tag}" for tag in trace.tags] + [f"tool:{tool}" for tool in tools]
    if slice_key:
        key = slice_key.removeprefix("metadata.")
        if trace.metadata.get(key) is not None:
            names.append(f"metadata.{key}:{trace.metadata[key]}")
    return tuple(dict.fromkeys(names))
