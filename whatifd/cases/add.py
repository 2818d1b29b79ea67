"""Adding turns to a file of cases, each once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from itertools import chain, count
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.cases.choose import Turn, turns_of_run
from whatifd.cases.cut import cut_out
from whatifd.cases.file import open_cases
from whatifd.cases.mask import masked
from whatifd.config import Config
from whatifd.report.data import TraceResult
from whatifd.report.masking import mask as mask_text
from whatifd.traces.messages import attachments_of, text_of, tool_calls_of, turn_bounds
from whatifd.traces.sample import why_passed_over
from whatifd.traces.trace import Trace
from whatifd.traces.turns import user_text


@dataclass
class Added:
    """What became of the turns. The lists hold ids in the file.

    Attributes:
        total: How many traces the file holds now.
        skipped: The reason for each turn that could not be saved, by its name.
        partly_masked: The cases that keep a value, since a tool call would not match without it.
        with_attachments: Masking does not look into those.
    """

    total: int = 0
    new: list[str] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    partly_masked: list[str] = field(default_factory=list)
    with_attachments: list[str] = field(default_factory=list)


def add_cases(
    path: Path,
    config: Config,
    rows: Sequence[TraceResult],
    *,
    mask: bool = False,
    must_pass: Sequence[TraceResult] = (),
) -> Added:
    """Save these cases of a run, which are read again from the config's source.

    Raises `WhatifdError` if the source lacks one or the file cannot take them, and leaves the file as it was.
    """
    return add_turns(path, turns_of_run(config, rows, must_pass), mask=mask, source=config.files)


def add_turns(path: Path, turns: Iterable[Turn], *, mask: bool = False, source: Sequence[Path] = ()) -> Added:
    """`source` has the files, folders and globs that the turns come from."""
    added, new, place = Added(), list[Trace](), path.resolve()
    # An id on two different traces would make that source unreadable.
    may_keep_ids = not any(
        place.is_relative_to(p.resolve()) or fnmatch(str(place), str(p.resolve())) for p in source
    )
    with open_cases(path) as file:
        ids = {trace.trace_id for trace in file.traces}
        known = {mark: t.trace_id for t in file.traces for mark in (t.saved_from, _content(t)) if mark}
        for turn in turns:
            if not isinstance(case := _case(turn), Trace):
                added.skipped[turn.name] = case
                continue
            marks = str(case.saved_from), _content(case)
            if copy := next((known[mark] for mark in marks if mark in known), None):
                added.already_there.append(copy)
                continue
            name = next(name for name in _names(turn, may_keep_id=may_keep_ids) if name not in ids)
            if mask:
                case, is_whole = masked(case)
                added.partly_masked += [] if is_whole else [name]
                added.with_attachments += [name] if any(map(attachments_of, case.messages)) else []
            new.append(replace(case, trace_id=name))
            ids.add(name)
            known |= dict.fromkeys(marks, name)
        if new:
            file.add(new)
    return replace(added, new=[case.trace_id for case in new], total=len(ids))


def _case(turn: Turn) -> Trace | str:
    """The trace to save, or else the reason that there is none."""
    trace = turn.trace
    if reason := why_passed_over(trace):
        return reason
    case = trace if turn.number is None else cut_out(trace, turn.number)
    if case is None:
        return "it would not replay the same by itself"
    # Masked, so that the hash gives no way to guess what masking takes out.
    own = [user_text(case.conversation[start:end]) for start, end in turn_bounds(case)]
    origin = digest(trace.trace_id, turn.number or 0, list(map(mask_text, own)))[:16]
    tags = list(dict.fromkeys([*case.tags, *turn.tags]))
    return replace(case, tags=tags, saved_from=(len(turn_bounds(trace)) == 1 and case.saved_from) or origin)


def _names(turn: Turn, *, may_keep_id: bool) -> Iterable[str]:
    """The trace's own id first, since a runner or a scorer may go by it."""
    trace_id = turn.trace.trace_id
    stem = f"{trace_id}-turn-{turn.number or 0}"
    return chain([trace_id, stem] if may_keep_id else [stem], (f"{stem}-{number}" for number in count(2)))


def _content(trace: Trace) -> str:
    """Equal for copies under other ids. Where no answer is recorded, metadata may be the agent's input."""
    messages = trace.conversation
    said = [(m.get("role"), text_of(m), m.get("rendered"), attachments_of(m)) for m in messages]
    calls = [(call.name, call.args, call.output) for call in tool_calls_of(messages)]
    is_answered = any(message.get("role") == "assistant" for message in messages[-1:])
    request = trace.model, trace.model_parameters, trace.tools
    return digest(said, calls, turn_bounds(trace), request, trace.expected, is_answered or trace.metadata)
