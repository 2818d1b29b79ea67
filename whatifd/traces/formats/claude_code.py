"""Claude Code's session files, as transcripts. Their lines form a tree, of which one path is what stood."""

from collections.abc import Iterable, Iterator

from whatifd.traces.formats.values import (
    Record,
    dig,
    items,
    label,
    mapping,
    objects,
    token_counts,
    total,
    truthy,
)
from whatifd.traces.messages import text_of

DELEGATED = "it is a sub-agent's work, which belongs to a turn of the session that started it"
# Lines that the user's own commands leave, to which the model makes no reply.
_LOCAL = ("<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>", "[Request interrupted by user")
_COMMAND = ("<command-name>", "<command-message>")


def is_claude_code(record: Record) -> bool:
    if record.get("type") in ("summary", "file-history-snapshot"):
        return "leafUuid" in record or "snapshot" in record
    return record.keys() >= {"type", "sessionId"} and bool(record.keys() & {"uuid", "operation"})


def claude_code_sessions(records: Iterable[Record]) -> Iterator[Record]:
    threads: dict[tuple[str, str], dict[str, Record]] = {}
    for number, record in enumerate(records):
        if (session := label(record, "sessionId")) and (record.get("uuid") or record.get("message")):
            agent = (label(record, "agentId") or "agent") if truthy(record.get("isSidechain")) else ""
            # A line may have a second, larger copy of a tool's result.
            line = {key: value for key, value in record.items() if key != "toolUseResult"}
            threads.setdefault((session, agent), {}).setdefault(label(line, "uuid") or str(number), line)
    for (session, agent), lines in threads.items():
        for number, path in enumerate(_paths(lines)):
            name = "-".join(filter(None, (session, agent, str(number or ""))))
            if (transcript := _transcript(path))["messages"]:
                yield transcript | {"id": name, "session_id": session, "unreplayable": agent and DELEGATED}


def _paths(lines: dict[str, Record]) -> Iterator[list[Record]]:
    """The lines of each context, without those that the user rewound. Compaction starts a new context."""
    parents: dict[str, str | None] = {}
    contexts: dict[str, list[str]] = {}
    roots: dict[str, str] = {}
    previous = None
    for name, line in lines.items():
        parent = label(line, "parentUuid")
        is_root = parent is None and "parentUuid" in line
        parents[name] = parent = None if is_root else parent if parent in parents else previous
        roots[name] = roots[parent] if parent else name
        contexts.setdefault(roots[name], []).append(previous := name)
    for names in contexts.values():
        at = next((name for name in reversed(names) if lines[name].get("message")), None)
        stood = set()
        while at:
            stood.add(at)
            at = parents[at]
        # Parallel tool calls branch too, but only a rewind leaves a user's message off the path.
        for name in names:
            if parents[name] in stood and not _is_typed(lines[name]):
                stood.add(name)
        yield [lines[name] for name in names if name in stood]


def _is_typed(line: Record) -> bool:
    is_result = any(block.get("type") == "tool_result" for block in _blocks(line))
    return line.get("type") == "user" and not (is_result or truthy(line.get("isMeta")))


def _blocks(line: Record) -> list[Record]:
    content = dig(line, "message", "content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(items(content))


def _transcript(lines: list[Record]) -> Record:
    messages: list[Record] = []
    replies: dict[str, Record] = {}
    usages: dict[str, dict[str, int]] = {}
    found: Record = {}
    command = None
    for line in lines:
        message = mapping(line.get("message"))
        text = text_of(message).lstrip()
        if line.get("type") == "assistant" and message.get("model") != "<synthetic>":
            # Each block of a reply has a line of its own.
            if (name := label(message, "id") or str(len(messages))) not in replies:
                messages += [{"role": "user", "content": command}] if command else []
                messages.append(replies.setdefault(name, {"role": "assistant", "content": []}))
            blocks = replies[name]["content"]
            blocks += [block for block in _blocks(line) if block not in blocks]
            usages[name], command = token_counts(message.get("usage")), None
            found.setdefault("model", message.get("model"))
        elif line.get("type") != "user" or not message:
            continue
        elif text.startswith(_COMMAND + _LOCAL):
            command = text if text.startswith(_COMMAND) else None
        elif truthy(line.get("isMeta")):
            command = command and text  # What a slash command expands to
        else:
            messages.append({"role": "user", "content": message.get("content")})
            command = None
            if truthy(line.get("isCompactSummary")):
                found["history_length"] = len(messages)
    dated = next((line for line in lines if line.get("timestamp")), {})
    facts = {"timestamp": dated.get("timestamp"), "release": dated.get("version")}
    return found | facts | {"messages": messages, "usage": total(usages.values())}
