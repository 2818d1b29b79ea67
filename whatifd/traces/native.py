"""Native traces, golden sets and plain tables: one record to one `Trace`, and back."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import msgspec

from whatifd.base.hashing import digest
from whatifd.config.models import ApiName
from whatifd.errors import SourceError
from whatifd.traces import formats, values
from whatifd.traces.checksums import checksums, drop_outdated_copies
from whatifd.traces.envelopes import opened, read_input, read_list_beside, read_output
from whatifd.traces.formats.apis import api_of_body
from whatifd.traces.formats.cuts import usage_cut
from whatifd.traces.formats.finish import finish
from whatifd.traces.formats.messages import calls_fault
from whatifd.traces.formats.payloads import SYSTEM_KEYS, read_system
from whatifd.traces.formats.requests import model_request, unless_repeated
from whatifd.traces.formats.tools import is_providers, without_secrets
from whatifd.traces.messages import as_text, parse_structure, system_prompt_of
from whatifd.traces.tables import Row
from whatifd.traces.trace import LaterCall, Message, ModelRequest, Trace
from whatifd.traces.values import plain_name

SCHEMA_VERSION = 1
_AS_WRITTEN = "as whatifd traces --jsonl wrote it, or left out"
_OBJECT_AFTER_INSTRUCTION = (
    "its input is an object of no known shape; to send it as JSON after the instruction, write "
    "source.fields: {input: [instruction, input]}"
)


class _Function(msgspec.Struct, gc=False):
    name: str


class _Call(msgspec.Struct, gc=False):
    function: _Function
    id: str | None = None


class _ChatMessage(msgspec.Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    function_call: None = None
    parts: None = None
    text: None = None
    message: None = None


def _messages(value: Any) -> list[Message]:
    """A conversation in any dialect, in the OpenAI chat shape."""
    value = parse_structure(value)
    try:
        msgspec.convert(value, list[_ChatMessage])
        return list(value)
    except msgspec.ValidationError:
        found = formats.normalize_messages(value) if isinstance(value, list | dict) else []
    if not found or (isinstance(value, list) and not all(isinstance(m, dict | list) for m in value)):
        raise ValueError('should be a list of messages, such as [{"role": "user", "content": "Hi"}].')
    return found


def _tools(value: Any) -> dict[str, Any]:
    """The functions and the provider's own tools, which a record may list together."""
    listed = parse_structure(value)
    own = [t for t in listed if isinstance(t, dict) and is_providers(t)] if isinstance(listed, list) else []
    functions = values.tools([tool for tool in listed if tool not in own] if own else listed)
    return {"tools": functions} | ({"provider_tools": list(map(without_secrets, own))} if own else {})


def _system_prompt(value: Any, *, is_mapped: bool) -> Any:
    """The content of a system message. An object that `is_mapped` is sent as JSON."""
    if isinstance(value, str) and not value.startswith("[{"):
        return value
    messages = read_system(value)
    return messages[0]["content"] if messages and not is_mapped else system_prompt_of(messages)


def _shaped(shape: Any, rule: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            return msgspec.convert(parse_structure(value), shape)
        except msgspec.ValidationError:
            raise ValueError(f"should be {rule}.") from None

    return read


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("trace_id", "session_id", "user_id", "name", "environment", "release"), values.label),
    **dict.fromkeys(("model", "url", "unreplayable", "saved_from"), values.label),
    "expected": as_text,
    **dict.fromkeys(("metadata", "model_parameters"), values.mapping),
    **dict.fromkeys(("history_length", "schema_version"), values.count),
    **dict.fromkeys(("input", "output", "system_prompt"), lambda value: value),
    "messages": _messages,
    "tools": _tools,
    "provider_tools": _shaped(list[dict[str, Any]], 'a list of tools, such as [{"type": "web_search"}]'),
    "model_api": _shaped(ApiName, "openai-chat, openai-responses or anthropic"),
    "model_requests": _shaped(list[ModelRequest], _AS_WRITTEN),
    "later_calls": _shaped(list[LaterCall], _AS_WRITTEN),
    "request_checksums": _shaped(list[str], _AS_WRITTEN),
    "unknown_settings": _shaped(list[str], "a list of names"),
    "score_turns": _shaped(dict[str, int], 'the turn of each score, from 0, such as {"quality": 2}'),
    "timestamp": values.timestamp,
    "tags": values.tags,
    "usage": values.usage,
}
# In order of preference, where a record has more than one.
_OTHER_NAMES = {
    "trace_id": ("id", "case_id", "test_id"),
    "input": ("question", "user_message", "user_input", "query", "prompt"),
    "output": ("actual_output", "response", "completion"),
    "expected": (
        "expected_output",
        "expected_answer",
        "ground_truth",
        "reference",
        "ideal",
        "target",
        "answer",
    ),
    "timestamp": ("created_at", "time", "date"),
    "session_id": ("conversation_id", "session"),
    "tags": ("tag",),
    "scores": ("score",),
}
NAMES = {field: (field, *_OTHER_NAMES.get(field, ())) for field in (*_READERS, "scores")}
# A key of this name keeps its meaning when `source.fields` also draws on it.
_SHARED = ("trace_id", "session_id", "user_id", "metadata", "scores", "tags", "model", "name", "environment")
_SCORE_COLUMN = re.compile(r"\s*scores?[.:]\s*(.+?)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where records with one set of keys hold each field. A path is a key and the keys below it."""

    paths: dict[str, list[tuple[str, ...]]]
    extras: list[str]

    def name_of(self, field: str) -> str:
        return ".".join(self.paths[field][0]).strip()


class NativeReader:
    """Reads records under `source.fields`. A record without an id gets one made from its content."""

    def __init__(self, fields: dict[str, list[str]]) -> None:
        self.fields = fields
        self.layout = lru_cache(256)(self._layout)
        self._versions: dict[str, tuple[int, ...]] = {}
        self._found: set[tuple[str, ...]] = set()

    def is_header(self, cells: Iterable[str]) -> bool:
        """Whether a table's row names the column of an id or a conversation."""
        paths = self.layout(tuple(cells)).paths
        return any(field in paths for field in ("trace_id", "input", "messages"))

    def accepts(self, record: dict[str, Any]) -> bool:
        paths = self.layout(tuple(record)).paths
        return any(field in paths for field in ("input", "messages", "unreplayable"))

    def read(self, record: dict[str, Any]) -> Trace:
        layout = self.layout(tuple(record))
        found: dict[str, Any] = {"scores": {}, "tags": [], "metadata": {}}
        for key in layout.extras:
            if record[key] not in (None, ""):
                found["metadata"][key.strip()] = record[key]
        for field, paths in layout.paths.items():
            for path in paths:
                if (value := self._follow(record, path, field)) is not None:
                    try:
                        self._store(found, field, path, value, record)
                    except ValueError as error:
                        raise SourceError(f"{'.'.join(path).strip()} {error}") from None
        trace = finish(self._build(found, layout, is_row=isinstance(record, Row)), record)
        if not trace.trace_id:
            base = digest(trace.conversation or record, trace.expected)[:16]
            # One conversation with other scores or times is numbered; exact repeats share an id.
            # A trace that cannot be replayed may lack the very part in which two records differ.
            version = hash(digest(trace, trace.unreplayable and record))
            versions = self._versions.get(base, ())
            if version not in versions:
                self._versions[base] = versions = (*versions, version)
            number = versions.index(version) + 1
            trace.trace_id = base if number == 1 else f"{base}-{number}"
        return trace

    def check_mapping(self) -> None:
        """Once all is read, refuse a mapped name that no record had."""
        for field, names in self.fields.items():
            for name in names:
                if not any(plain_name(".".join(path)) == plain_name(name) for path in self._found):
                    raise SourceError(f"source.fields.{field}: no record has {name!r}. Check the name.")

    def _layout(self, keys: tuple[str, ...]) -> Layout:
        plain = {plain_name(key): key for key in reversed(keys)} | {key: key for key in keys}
        paths: dict[str, list[tuple[str, ...]]] = {}
        for field, names in self.fields.items():
            for name in names:
                first, *below = [name] if plain_name(name) in plain else name.split(".")
                if (key := plain.get(first, plain.get(plain_name(first)))) is not None:
                    paths.setdefault(field, []).append((key, *below))
        taken = {path[0] for found in paths.values() for path in found}
        for field, others in NAMES.items():
            # A table's own url column is content, and must not reach a report as the trace's link.
            if field in self.fields or (field == "url" and "trace_id" not in keys):
                continue
            present = (plain.get(name, plain.get(plain_name(name))) for name in others)
            if key := next((k for k in present if k and (k not in taken or k == field in _SHARED)), None):
                paths[field] = [(key,)]
                taken.add(key)
        # Beside a reference, an answer is what the agent said. Alone, it is the reference.
        if "output" not in {*paths, *self.fields} and (key := plain.get("answer")) and key not in taken:
            paths["output"] = [(key,)]
            taken.add(key)
        # In Alpaca's sets the model is sent the instruction, and then the input. A trace's is metadata.
        is_set = "traceid" not in plain and "input" not in self.fields
        is_alpaca = is_set and plain.keys() >= {"instruction", "input", "output"}
        if is_alpaca and "input" in paths and plain["instruction"] not in taken:
            paths["input"].insert(0, (plain["instruction"],))
        # In a record that is no request, a key such as `system` may be any column.
        if "system_prompt" not in {*paths, *self.fields} and (
            is_alpaca or paths.keys() & {"model", "messages"}
        ):
            for key in [key for key in map(plain.get, SYSTEM_KEYS) if key and key not in taken][:1]:
                paths["system_prompt"] = [(key,)]
        for key in keys:
            if key not in taken and (column := _SCORE_COLUMN.fullmatch(key)):
                paths[f"scores.{column[1]}"] = [(key,)]
                taken.add(key)
        return Layout(paths, [key for key in keys if key not in taken])

    def _follow(self, record: dict[str, Any], path: tuple[str, ...], field: str) -> Any:
        value = record[path[0]]
        for key in path[1:]:
            value = parse_structure(value)
            if (
                isinstance(value, list)
                and re.fullmatch(r"-?[0-9]{1,9}", key)
                and -len(value) <= int(key) < len(value)
            ):
                value = value[int(key)]
            elif isinstance(value, dict) and key in value:
                value = value[key]
            else:
                return None
        if field in self.fields:
            self._found.add(path)
        if isinstance(record, Row) and isinstance(value, str):
            text = value.replace("\r\n", "\n") if field in ("input", "output", "expected") else value.strip()
            return text if value.strip() else None
        return None if value == "" and field != "output" else value

    def _store(
        self, found: dict[str, Any], field: str, path: tuple[str, ...], value: Any, record: Any
    ) -> None:
        group, _, name = field.partition(".")
        if group == "scores":
            value = parse_structure(value)
            own = "score" if field not in self.fields and not name else name or path[-1].strip()
            comma = isinstance(record, Row) and record.decimal_comma
            for key, raw in value.items() if isinstance(value, dict) else [(own, value)]:
                if (number := values.score(raw, decimal_comma=comma)) is not None:
                    found["scores"][key] = number
        elif group == "metadata":
            whole = not name and (field not in self.fields or isinstance(parse_structure(value), dict))
            found["metadata"] |= values.mapping(value) if whole else {name or path[-1].strip(): value}
        elif field == "tags":
            found["tags"] += values.tags(value)
        elif field == "system_prompt" and path[0] in found["metadata"] and len(str(value).split()) < 2:
            return  # One word under a key such as `system` is a name.
        elif field == "tools":
            found |= _tools(value)
        elif field not in found:
            found[field] = _READERS[field](value)
            if field == "messages" and (given := parse_structure(value)) != found[field]:
                found["given_messages"] = given
        elif field in ("trace_id", "session_id"):
            found[field] += f"-{values.label(value)}"
        elif field == "messages":
            found[field] += _messages(value)
        else:
            if field not in self.fields and isinstance(value, dict | list):
                found.setdefault("unreplayable", _OBJECT_AFTER_INSTRUCTION)
            found[field] = f"{as_text(found[field])}\n\n{as_text(value)}"

    def _build(self, found: dict[str, Any], layout: Layout, *, is_row: bool) -> Trace:
        if found.pop("schema_version", SCHEMA_VERSION) > SCHEMA_VERSION:
            raise SourceError("a newer whatifd wrote this trace. Upgrade whatifd.")
        prompt, asked, said = (found.pop(field, None) for field in ("system_prompt", "input", "output"))
        if is_row:  # A table has no other way to hold an object than as text.
            prompt = prompt if "system_prompt" in self.fields else opened(prompt)
            asked = asked if "input" in self.fields else opened(asked)
        prompt = _system_prompt(prompt, is_mapped="system_prompt" in self.fields)
        body = {"messages": found.pop("given_messages", None)}
        written = found.pop("request_checksums", None)
        trace = Trace(trace_id=found.pop("trace_id", ""), **found)
        trace.unreplayable = trace.unreplayable or calls_fault(body["messages"])
        if body["messages"] and not trace.model_requests:
            api = trace.model_api or api_of_body(body) or "openai-chat"
            trace.model_requests = unless_repeated(model_request(api, body), trace)
        if asked is not None and trace.messages:
            trace.input = as_text(asked)
        elif asked is not None:
            is_mapped = "input" in self.fields
            read_input(trace, asked, layout.name_of("input"), is_mapped=is_mapped)
            if trace.messages and "history_length" not in found:
                users = (n for n, message in enumerate(trace.messages) if message["role"] == "user")
                trace.history_length = max(users, default=0)
            if layout.extras and not is_mapped:
                read_list_beside(trace, layout.extras)
        if said is not None:
            read_output(trace, said, layout.name_of("output"), is_mapped="output" in self.fields)
        if trace.history_length > len(trace.conversation):
            raise SourceError("history_length is more than the number of messages. Correct it.")
        if prompt and system_prompt_of(trace.messages) is None:
            trace.messages = [{"role": "system", "content": prompt}, *trace.conversation]
            trace.history_length += bool(trace.history_length)
        if trace.url and not trace.url.startswith(("https://", "http://")):
            trace.url = None
        # The counts in what whatifd wrote may be those of several calls, and it has been checked once.
        if trace.usage and "schema_version" not in layout.paths:
            trace.unreplayable = trace.unreplayable or usage_cut(trace.conversation, trace.usage, trace.tools)
        if written:
            drop_outdated_copies(trace, written)
        return trace


def native_line(trace: Trace) -> bytes:
    """A trace as one line of the native format, without its empty fields."""
    record = msgspec.to_builtins(trace, enc_hook=str) | {"messages": trace.conversation}
    if not trace.conversation:
        record["unreplayable"] = trace.why_unreplayable
    record["model_requests"] = [
        {key: value for key, value in request.items() if value is not None}
        for request in record["model_requests"]
    ]
    if trace.model_requests or trace.later_calls:
        record["request_checksums"] = checksums(trace)
    kept = {key: value for key, value in record.items() if value and key not in ("cohort", "input", "output")}
    return msgspec.json.encode({**kept, "schema_version": SCHEMA_VERSION}) + b"\n"
