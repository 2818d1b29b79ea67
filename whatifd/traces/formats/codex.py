"""Codex's session files, as transcripts. They hold items of the Responses API among other events."""

import re
from collections.abc import Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.claude_code import DELEGATED
from whatifd.traces.formats.messages import is_message, read_messages
from whatifd.traces.formats.values import Record, dig, label, mapping, number, objects
from whatifd.traces.messages import text_of

# Codex speaks in the user's role too.
_CONTEXT = re.compile(
    r"\s*(# AGENTS\.md instructions|<(environment_context|user_instructions|turn_aborted|user_shell_command"
    r"|skill|subagent_notification|recommended_plugins)>)"
)


def is_codex(record: Record) -> bool:
    is_event = record.get("type") in ("session_meta", "response_item", "turn_context") and "payload" in record
    return is_event or _is_old_header(record)


def _is_old_header(record: Record) -> bool:
    return {"id", "timestamp", "instructions"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}


def codex_sessions(records: Iterable[Record]) -> Iterator[Record]:
    """A session lasts until the next one's first line."""
    header: Record | None = None
    events: list[tuple[str | None, Record]] = []
    for record in records:
        kind, payload = label(record, "type"), mapping(record.get("payload"))
        if kind == "session_meta" or _is_old_header(record):
            # A fork copies the lines of its parent, the first one included.
            if header and not events and label(payload, "id") == (label(header, "forked_from_id") or ""):
                continue
            yield from _transcripts(header, events) if header else ()
            header, events = payload or record, []
        elif header is None:
            raise SourceError("This Codex session lacks its first line, session_meta. Read the whole file.")
        else:
            events.append((kind, payload) if "payload" in record else ("response_item", record))
    yield from _transcripts(header, events) if header else ()


def _transcripts(header: Record, events: list[tuple[str | None, Record]]) -> Iterator[Record]:
    """One for each context, since after a compaction the model sees a summary in place of the turns."""
    session = label(header, "id") or ""
    facts: Record = {
        "session_id": session,
        "timestamp": header.get("timestamp"),
        "release": header.get("cli_version"),
        "instructions": dig(header, "base_instructions", "text"),
        "unreplayable": DELEGATED if "subagent" in mapping(header.get("source")) else None,
    }
    contexts: list[tuple[list[Record], list[Record]]] = [([], [])]
    for kind, payload in events:
        history, said = contexts[-1]
        if kind == "response_item" and is_message(payload):
            is_context = _CONTEXT.match(_typed(payload) or "")
            if not said and (is_context or payload.get("role") in ("developer", "system")):
                history.append(payload)
            elif not is_context:
                said.append(_as_function(payload))
        elif kind == "compacted":
            summary = [{"role": "user", "content": payload.get("message")}]
            contexts.append(
                (list(filter(is_message, objects(payload.get("replacement_history")))) or summary, [])
            )
        elif kind == "turn_context":
            facts.setdefault("model", payload.get("model"))
            facts.setdefault("reasoning", {"effort": payload.get("effort")})
        elif payload.get("type") == "token_count" and len(contexts) == 1:
            facts["usage"] = dig(payload, "info", "total_token_usage") or facts.get("usage")
        elif payload.get("type") == "thread_rolled_back" and (
            turns := int(number(payload.get("num_turns")) or 0)
        ):
            starts = [index for index, item in enumerate(said) if _typed(item) is not None]
            del said[next(iter(starts[-turns:]), 0) :]
    for index, (history, said) in enumerate(contexts):
        if said:
            length = len(read_messages(history)) + bool(history and facts["instructions"])
            later = {"id": f"{session}-{index}", "usage": None} if index else {"id": session}
            yield facts | later | {"messages": [*history, *said], "history_length": length}


def _typed(item: Record) -> str | None:
    return text_of(item) if item.get("role") == "user" else None


def _as_function(item: Record) -> Record:
    if item.get("type") != "local_shell_call":
        return item
    return {**item, "type": "function_call", "name": "local_shell", "arguments": item.get("action")}
