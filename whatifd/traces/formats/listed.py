"""Records with one list of chat messages under a name of their own, as in ShareGPT and τ-bench."""

import re
from collections.abc import Iterator
from typing import Any

from whatifd.traces.formats.chat import ANSWER_KEYS, EXPECTED_KEYS
from whatifd.traces.formats.messages import is_message, read_messages
from whatifd.traces.formats.payloads import SYSTEM_KEYS
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.values import Record, decode, decode_repr, first, items, label, mapping
from whatifd.traces.messages import as_text
from whatifd.traces.values import plain_name

_FIELDS = "id trace_id session_id conversation_id user_id name model tools tags timestamp created_at"
_KNOWN = {
    plain_name(name): name
    for name in (*_FIELDS.split(), "score", "scores", "reward", *SYSTEM_KEYS, *ANSWER_KEYS, *EXPECTED_KEYS)
} | {"response": "output", "chosen": "output"}
_TAGGED = {tag: re.compile(rf"<{tag}>\s*(.*?)\s*</{tag}>", re.S) for tag in ("tool_call", "tool_response")}
_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_SAID_KEYS = {"role", "from", "content", "parts", "kwargs", "data"}


def list_key(record: Record) -> str | None:
    """The key of the record's only conversation."""
    keys = [key for key, value in record.items() if _is_conversation(value)]
    return keys[0] if len(keys) == 1 else None


def listed_format(record: Record) -> str | None:
    if (key := list_key(record)) is None:
        return None
    return "sharegpt" if "from" in decode_repr(record[key])[0] else "openai"


def _is_conversation(value: Any) -> bool:
    listed = decode_repr(value)
    if not (isinstance(listed, list) and all(isinstance(item, dict) for item in listed)):
        return False
    said = (read_messages([item]) for item in listed[:20] if item.keys() & _SAID_KEYS and is_message(item))
    # People have roles too, as in a list of accounts, but they say nothing.
    return any(message["role"] == "user" and message["content"] for each in said for message in each)


def as_transcript(record: Record, key: str) -> Record:
    """The record with its list as `messages`. The keys that mean nothing to us become its metadata."""
    found: Record = {"messages": list(_with_calls(items(record[key])))}
    metadata = dict(mapping(record.get("metadata")))
    for name, value in record.items():
        if name != key and (known := _KNOWN.get(plain_name(name))):
            found[known] = value
        elif name not in (key, "metadata"):
            metadata[name] = value
    named = {plain_name(name): value for name, value in metadata.items()}
    if "history" in key.lower() and (asked := label(named, "message", "usermessage")):
        found["history_length"] = len(read_messages(found["messages"])) + bool(first(found, *SYSTEM_KEYS))
        found["messages"].append({"role": "user", "content": asked})
    if any(decode(named.get(media)) for media in _MEDIA):
        found["unreplayable"] = "its attachments are files that the trace does not hold"
    ids = trial_ids(named.get("taskid"), named.get("trial"))
    return model_parameters(metadata) | ids | found | {"metadata": metadata}


def trial_ids(task: Any, trial: Any) -> Record:
    """A benchmark's trials of one task are not independent, so they share a session."""
    task, trial = ("" if value is None else str(value).strip().removesuffix(".0") for value in (task, trial))
    return {"id": f"{task}-{trial}", "session_id": task} if task and trial else {}


def _with_calls(turns: list[Any]) -> Iterator[Any]:
    """ShareGPT has one turn for several results, and Hermes writes calls and results as tagged text."""
    calls: list[Any] = []
    for turn in turns:
        role, text = (turn.get("from"), turn.get("value")) if isinstance(turn, dict) else (None, None)
        results = []
        if calls and role in ("tool", "observation"):
            results = _TAGGED["tool_response"].findall(str(text)) or items(text)
        if results and len(results) == len(calls) and (len(calls) > 1 or "<tool_response>" in str(text)):
            yield from ({"role": "tool", "content": as_text(result)} for result in results)
        elif role == "gpt" and (calls := list(map(mapping, _TAGGED["tool_call"].findall(str(text))))):
            said = _TAGGED["tool_call"].sub("", str(text)).strip()
            is_read = all("name" in call for call in calls)
            yield {"role": "assistant", "content": said, "tool_calls": calls} if is_read else turn
        else:
            calls = items(text) if role == "function_call" else []
            yield turn
