"""LiteLLM's standard logging payloads and its proxy's spend logs, as logged requests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.chat import in_order_sent
from whatifd.traces.formats.values import Record, decode_repr, first, folded, label, mapping, word

_NO_CHAT = re.compile(r"embedding|image|speech|transcription|moderation|rerank|batch|file|video|ocr|mcp")
# The rest of its metadata is about keys, addresses and headers.
_OWN_METADATA = ("requester_metadata", "spend_logs_metadata")
_NO_CONTENT = "the log holds no messages; set store_prompts_in_spend_logs, or turn message logging on"


def is_litellm(record: Record) -> bool:
    row = _row(record)
    return "calltype" in row and "model" in row and bool(row.keys() & {"messages", "response", "spend"})


def _row(record: Record) -> Record:
    """A callback is given `kwargs`, which may hold the standard payload, and `response_obj`."""
    if "call_type" in (given := mapping(record.get("kwargs"))):
        record = given | {"response": first(record, "response_obj", "response")}
    return folded(mapping(record.get("standard_logging_object")) or record)


def litellm_logs(records: Iterable[Record]) -> Iterator[Record]:
    logs = in_order_sent(filter(None, map(_log, records)))
    # The proxy makes up a session for each request that names none, which would keep a tool loop apart.
    sizes = Counter(log["session_id"] for log in logs)
    for log in logs:
        yield log if sizes[log["session_id"]] > 1 else log | {"session_id": None}


def _log(record: Record) -> Record | None:
    if not is_litellm(record):
        raise SourceError("This is no LiteLLM log: it has no call_type and model. Check source.format.")
    row = _row(record)
    if _NO_CHAT.search(word(row["calltype"])):
        return None
    sent = mapping(row.get("proxyserverrequest"))
    request = {
        **mapping(first(row, "modelparameters", "optionalparams")),
        **(mapping(sent.get("body")) or sent),
    }
    said = decode_repr(row.get("messages")) or first(request, "messages", "input", "contents", "prompt")
    metadata = mapping(row.get("metadata"))
    own = {key: value for name in _OWN_METADATA for key, value in mapping(metadata.get(name)).items()}
    request = {key: value for key, value in request.items() if key not in ("metadata", "input", "prompt")}
    has_failed = word(row.get("status") or metadata.get("status")) == "failure"
    return {
        "id": label(row, "traceid", "id", "requestid"),
        "timestamp": row.get("starttime"),
        "kwargs": request | {"model": row["model"], "messages": said or []},
        "response": None if has_failed else row.get("response"),
        "session_id": label(row, "sessionid") or label(own, "session_id"),
        "user_id": label(row, "enduser"),
        "tags": row.get("requesttags"),
        "metadata": own,
        "usage": {"input_tokens": row.get("prompttokens"), "output_tokens": row.get("completiontokens")},
        "unreplayable": None if said else _NO_CONTENT,
    }
