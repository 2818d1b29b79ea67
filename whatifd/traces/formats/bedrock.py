"""Amazon Bedrock's model invocation logs, from S3 or CloudWatch, as logged requests."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.chat import in_order_sent
from whatifd.traces.formats.values import Record, dig, first, folded, label, mapping, objects

_NO_CHAT = re.compile(r"embed|rerank|image|canvas|reel|stability")
_TEMPLATE = re.compile(r"<\|\w+\|>|\[INST\]")
_NAMES = {
    **dict.fromkeys(("max_tokens_to_sample", "maxTokenCount", "max_gen_len", "max_new_tokens"), "max_tokens"),
    "preamble": "system",
}
_CUE = re.compile(r"\s*(Assistant|Bot):\s*$")
_IN_S3 = "its request or response is not in the log; Bedrock keeps bodies over 100 KB apart, in S3"
_RAW_PROMPT = "its prompt is a model's own chat template, not messages; log calls of the Converse API"


def is_bedrock(record: Record) -> bool:
    return bool(_entries(record))


def _entries(record: Record) -> list[Record]:
    """CloudWatch keeps an entry as the text of an event, and its command line lists the events."""
    row = folded(record)
    if row.get("schematype") == "ModelInvocationLog" or row.keys() >= {"modelid", "operation", "requestid"}:
        return [row]
    if isinstance(text := first(row, "message", "@message"), str | dict) and "modelId" in text:
        return _entries(mapping(text))
    events = row.get("events")
    return [entry for event in objects(events) for entry in _entries(event)] if events else []


def bedrock_logs(records: Iterable[Record]) -> list[Record]:
    return in_order_sent(_logs(records))


def _logs(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        # Bedrock tests its permissions with an event of plain text.
        if not (entries := _entries(record)) and not record.keys() & {"message", "@message", "events"}:
            raise SourceError("This is no Bedrock invocation log: it has no modelId. Check source.format.")
        for row in entries:
            model = (label(row, "modelid") or "").rpartition("/")[2]
            if not _NO_CHAT.search(model) and row.get("operation") != "CountTokens":
                yield _log(row, model)


def _converse_message(message: Any) -> Any:
    """Its content is always blocks, so one that we do not know is no answer in JSON."""
    if isinstance(message, dict) and isinstance(message.get("content"), list):
        return {"role": message.get("role"), "parts": message["content"]}
    return message


def _log(row: Record, model: str) -> Record:
    asked, said = mapping(row.get("input")), mapping(row.get("output"))
    body, reason = dict(mapping(asked.get("inputBodyJson"))), None
    if "messages" not in body:
        prompt = label(body, "prompt", "inputText", "message") or ""
        history = [{**turn, "content": turn.get("message")} for turn in objects(body.get("chat_history"))]
        text = _CUE.sub("", prompt).strip().replace("\nBot: ", "\nAssistant: ")
        body["messages"] = [*history, {"role": "user", "content": text}] if history else text
        reason = _RAW_PROMPT if _TEMPLATE.search(prompt) else None
    if not asked.get("inputBodyJson") or (said.get("outputBodyS3Path") and "outputBodyJson" not in said):
        reason = _IN_S3
    for group in ("textGenerationConfig", "inferenceConfig"):
        body |= mapping(body.pop(group, None))
    body = {_NAMES.get(key, key): value for key, value in body.items()}
    for key in ("anthropic_version", "inputText", "message", "chat_history"):
        body.pop(key, None)
    body["extra_body"] = body.pop("additionalModelRequestFields", None)
    # Gemini has a setting of this name, but here it holds the tools.
    config = mapping(body.pop("toolConfig", None))
    body |= {"tools": config["tools"]} if config.get("tools") else {}
    if forced := mapping(dig(config, "toolChoice", "tool")):
        body["tool_choice"] = {"type": "tool", **forced}
    elif "any" in mapping(config.get("toolChoice")):
        body["tool_choice"] = "required"
    response = said.get("outputBodyJson")
    if str(row.get("operation")).startswith("Converse") and isinstance(body["messages"], list):
        body["messages"] = list(map(_converse_message, body["messages"]))
        if message := mapping(dig(response, "output", "message")):
            response = _converse_message(message)
    return {
        "id": label(row, "requestid"),
        "timestamp": row.get("timestamp"),
        "kwargs": body | {"model": model},
        "response": dig(response, "results") or dig(response, "outputs") or response,
        "metadata": mapping(row.get("requestmetadata")),
        "usage": {
            "input_tokens": asked.get("inputTokenCount"),
            "output_tokens": said.get("outputTokenCount"),
        },
        "unreplayable": reason,
    }
