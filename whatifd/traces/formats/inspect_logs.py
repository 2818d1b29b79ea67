"""Inspect AI's evaluation logs, through Inspect's own reader."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whatifd.base.score_text import grade_value
from whatifd.errors import SourceError
from whatifd.traces.formats.finish import finish
from whatifd.traces.formats.messages import give_ids, read_messages
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.tools import read_tools, split_tools
from whatifd.traces.formats.values import Record, dig, moment, number, total
from whatifd.traces.trace import Trace

if TYPE_CHECKING:
    from inspect_ai.event import ModelEvent
    from inspect_ai.log import EvalLog, EvalSample, EvalSampleSummary

_UNUSED_FIELDS = {"store", "timelines"}


def is_inspect(record: Record) -> bool:
    return isinstance(spec := record.get("eval"), dict) and "task" in spec and "model" in spec


def read_inspect_records(records: Iterable[Record]) -> Iterator[Trace]:
    """Logs that are already decoded. Inspect upgrades an old log only as it reads a file."""
    for record in records:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.json")
            path.write_text(json.dumps(record, default=str), encoding="utf-8")
            yield from read_inspect_log(path)


@contextmanager
def inspect_errors(name: str) -> Iterator[None]:
    """Inspect lets the errors of its zip, JSON and model libraries through, and they quote the log."""
    try:
        yield
    except Exception as error:
        raise SourceError(
            f"Inspect cannot read {name} ({type(error).__name__}). Check it with inspect log dump."
        ) from None


def read_inspect_log(path: str | Path) -> Iterator[Trace]:
    """One trace for each sample and epoch of a `.eval` or `.json` log. Epochs share a session."""
    from inspect_ai.log import read_eval_log

    with inspect_errors("this log"):
        log = read_eval_log(
            Path(path).resolve(),
            format="eval" if Path(path).suffix.lower() == ".eval" else "json",
            resolve_attachments=True,
            exclude_fields=_UNUSED_FIELDS,
        )
    for sample in log.samples or ():
        yield finish(_trace(log, sample))


def _trace(log: "EvalLog", sample: "EvalSample") -> Trace:
    raws = [_message(message.model_dump(mode="json", exclude_none=True)) for message in sample.messages]
    messages = read_messages(raws)
    give_ids(messages)
    first_call = next((event for event in sample.events if event.event == "model"), None)
    tools = (
        [tool.model_dump(mode="json", exclude_none=True) for tool in first_call.tools] if first_call else []
    )
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    given = 0 if isinstance(sample.input, str) else len(sample.input)
    asked = [index for index, message in enumerate(messages[: given + 1]) if message["role"] == "user"]
    usages = (
        {"input_tokens": usage.total_tokens - usage.output_tokens, "output_tokens": usage.output_tokens}
        for model, usage in sample.model_usage.items()
        if model == log.eval.model
    )
    return Trace(
        trace_id=f"{log.eval.task_id or log.eval.run_id}-{sample.id}-{sample.epoch}",
        messages=messages,
        history_length=asked[-1] if len(asked) > 1 and given > 1 else 0,
        tools=split_tools(read_tools(tools))[0],
        expected="\n".join(targets) or None,
        timestamp=moment(str(first_call.timestamp if first_call else log.eval.created)),
        session_id=f"{log.eval.task}-{sample.id}",
        name=log.eval.task,
        tags=list(log.eval.tags or ()),
        metadata=sample.model_dump(mode="json", include={"metadata"})["metadata"],
        scores={name: score for name, value in score_values(sample) if (score := _score(value)) is not None},
        model=log.eval.model,
        model_parameters=model_parameters(_settings(log, first_call)),
        usage=total(usages),
    )


def _settings(log: "EvalLog", call: "ModelEvent | None") -> Record:
    found = (call.config if call else log.plan.config).model_dump(mode="json", exclude_none=True)
    if call and call.tools and call.tool_choice != "auto":
        choice = call.tool_choice
        found["tool_choice"] = choice if isinstance(choice, str) else {"type": "tool", "name": choice.name}
    return found


def _message(raw: Record) -> Record:
    if error := dig(raw, "error", "message"):
        return {**raw, "content": error, "is_error": True}
    return raw


def score_values(sample: "EvalSample | EvalSampleSummary") -> Iterator[tuple[str, Any]]:
    """Each scorer's value, with numbers read out of text. One with several values gives `scorer.key`."""
    for scorer, score in (sample.scores or {}).items():
        parts = score.value.items() if isinstance(score.value, dict) else [("", score.value)]
        for key, value in parts:
            is_number = isinstance(value, str) and grade_value(value) is None
            yield f"{scorer}.{key}" if key else scorer, number(value) if is_number else value


def _score(value: Any) -> float | None:
    return grade_value(value) if isinstance(value, str) else number(value)
