"""A streamed response, put together again."""

from typing import Any

from whatifd.traces.formats.values import Record, decode, dig, first, label, mapping, objects

_PIECE_KEYS = ("completion", "outputText", "generation")  # Of the text models on Bedrock


def whole_response(body: Any) -> Any:
    """The response that server-sent events or a list of chunks add up to. Others come back unchanged."""
    body = decode(body)
    if isinstance(body, str) and body.lstrip().startswith(("event:", "data:")):
        body = objects([line[5:].strip() for line in body.split("\n") if line.startswith("data:")])
    events = objects(body) if isinstance(body, list) else []
    if any(event.get("type") == "message_start" for event in events):
        return _anthropic(events)
    if any("choices" in event for event in events):
        return _openai(events)
    if any("messageStart" in event for event in events):
        return _converse(events)
    if events and all(
        isinstance(first(event, *_PIECE_KEYS) or "", str) and event.keys() & _PIECE_KEYS for event in events
    ):
        return {"role": "assistant", "content": "".join(first(event, *_PIECE_KEYS) or "" for event in events)}
    return next((e.get("response") for e in events if e.get("type") == "response.completed"), body)


def _anthropic(events: list[Record]) -> Record:
    message: Record = {"role": "assistant"}
    usage: Record = {}
    blocks: dict[str | None, Record] = {}
    for event in events:
        message |= mapping(event.get("message"))
        usage |= mapping(event.get("usage") or dig(event, "message", "usage"))
        if "index" in event:
            block = blocks.setdefault(label(event, "index"), dict(mapping(event.get("content_block"))))
            delta = mapping(event.get("delta"))
            _extend(block, "text", delta.get("text"))
            _extend(block, "arguments", delta.get("partial_json"))
    return {**message, "content": list(blocks.values()), "usage": usage}


def _openai(chunks: list[Record]) -> Record:
    message: Record = {"role": "assistant"}
    calls: dict[str | None, Record] = {}
    for choice in (choice for chunk in chunks for choice in objects(chunk.get("choices"))):
        delta = {} if choice.get("index") else mapping(choice.get("delta"))
        _extend(message, "content", delta.get("content"))
        for piece in objects(delta.get("tool_calls")):
            call = calls.setdefault(label(piece, "index", "id"), {"id": piece.get("id")})
            for key in ("name", "arguments"):
                _extend(call, key, dig(piece, "function", key))
    return {**chunks[-1], "choices": [{"message": {**message, "tool_calls": list(calls.values())}}]}


def _converse(events: list[Record]) -> Record:
    """Bedrock's own stream."""
    blocks: dict[str | None, Record] = {}
    for piece in (mapping(first(event, "contentBlockStart", "contentBlockDelta")) for event in events):
        block = blocks.setdefault(label(piece, "contentBlockIndex"), {})
        if call := mapping(dig(piece, "start", "toolUse")):
            block |= {**call, "type": "tool_use"}
        _extend(block, "text", dig(piece, "delta", "text"))
        _extend(block, "arguments", dig(piece, "delta", "toolUse", "input"))
    return {"role": "assistant", "content": [block for block in blocks.values() if block]}


def _extend(target: Record, key: str, piece: Any) -> None:
    if piece and isinstance(piece, str):
        target[key] = (label(target, key) or "") + piece
