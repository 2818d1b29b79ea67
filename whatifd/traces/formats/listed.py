"""Records with one list of chat messages under a name of their own, as in ShareGPT and τ-bench."""

from typing import Any

from whatifd.traces.formats.messages import is_message, read_messages
from whatifd.traces.formats.values import Record, decode_repr, mapping
from whatifd.traces.values import plain_name

_FIELDS = (
    "id trace_id session_id conversation_id user_id name model system system_prompt tools tags timestamp"
)
_KNOWN = {
    plain_name(name): name
    for name in (*_FIELDS.split(), "created_at", "score", "scores", "reward", "expected")
}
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
    said = [item for item in listed[:20] if item.keys() & _SAID_KEYS and is_message(item)]
    # People have roles too, as in a list of accounts, but they say nothing.
    return any(message["role"] == "user" and message["content"] for message in read_messages(said))


def as_transcript(record: Record, key: str) -> Record:
    """The record with its list as `messages`. The keys that mean nothing to us become its metadata."""
    found: Record = {"messages": decode_repr(record[key])}
    metadata = dict(mapping(record.get("metadata")))
    for name, value in record.items():
        if known := _KNOWN.get(plain_name(name)):
            found[known] = value
        elif name not in (key, "metadata"):
            metadata[name] = value
    named = {plain_name(name): value for name, value in metadata.items()}
    # A benchmark's trials of one task are not independent.
    task, trial = (str(named.get(key, "")).strip().removesuffix(".0") for key in ("taskid", "trial"))
    if task and trial:
        found = {"id": f"{task}-{trial}", "session_id": task} | found
    if any(named.get(media) for media in ("images", "videos", "audios")):
        found["unreplayable"] = "its attachments are files that the trace does not hold"
    return found | {"metadata": metadata}
