"""Digging a request out of a tracer's raw file, with none of whatifd's code."""

import json
import re

SETTINGS_KEYS = re.compile(r"model_?[pP]arameters$|invocation_param")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
# All else among a span's parameters must reach the server.
_NO_SETTINGS = re.compile(
    r"model(_name)?|_type|id|(created|completed)_at|instructions|system(_instruction)?|tools|tool_usage|billing"
    r"|(is_)?stream|background|http_options|max_?[rR]etries|max_connections|finishReason"
    r"|context_window|num_output|is_chat_model"
)


def records(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        return json.loads(text)
    return [json.loads(line) for line in text.split("\n") if line]


def decoded(value):
    try:
        return decoded(json.loads(value)) if isinstance(value, str) and value[:1] in '[{"' else value
    except ValueError:
        return value


def objects(value):
    value = decoded(value)
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects(inner)


def span(path, span_id):
    """The span's keys, attributes and events in one mapping."""
    keys = ("id", "span_id", "spanId", "spanID", "context.span_id")
    copies = [each for each in objects(records(path)) if any(span_id == _id(each, key) for key in keys)]
    found = max(copies, key=lambda each: len(json.dumps(each)))
    flat = found | _pairs(found.get("attributes") or found.get("tags")) | (found.get("extra") or {})
    for inner in objects(records(path)):  # The client under a framework may have the settings.
        if inner.get("parentObservationId") == span_id and inner.get("type") == "GENERATION":
            flat["modelParameters"] = inner["modelParameters"]
    flat |= _pairs((decoded(found.get("metadata")) or {}).get("attributes"))
    return flat | {e["name"]: _pairs(e.get("attributes")) for e in decoded(found.get("events")) or ()}


def _id(span, key):
    value = span.get(key) or (isinstance(span.get("context"), dict) and span["context"].get(key))
    return str(value).removeprefix("0x")


def _pairs(value):
    if not isinstance(value := decoded(value), list):
        return value or {}
    pairs = {each["key"]: each["value"] for each in value if isinstance(each, dict)}
    return {key: next(iter(v.values())) if isinstance(v, dict) else v for key, v in pairs.items()}


def under(span, key):
    """A key's value, or the contents of a list that was flattened under it."""
    if key in span:
        return [span[key]]
    names = sorted(name for name in span if name.startswith(key) and name.endswith(("content", "text")))
    return [span[name] for name in names]


def texts(value):
    """The text of each message, a system prompt first."""
    inner = decoded(value)
    if isinstance(inner, list):
        return [text for each in inner for text in texts(each)]
    if not isinstance(inner, dict):
        return [inner] if inner else []
    if inner.get("role") == "tool":  # LangChain's way to list definitions.
        return []
    keys = (
        "config",
        "system_instruction",
        "messages",
        "contents",
        "kwargs",
        "parts",
        "content",
        "text",
        "prompt",
    )
    return texts([inner.get(key) for key in keys])


def tools(value):
    """The description, schema and strictness of each tool, by name."""
    if isinstance(value, dict):
        flat = [
            key.removesuffix("name") for key in value if re.fullmatch(r"llm.request.functions.\d+.name", key)
        ]
        value = [value, [{k: value[at + k] for k in ("name", "description", "parameters")} for at in flat]]
    found = {}
    for each in objects(value):
        schema = next((decoded(each[key]) for key in _SCHEMAS if each.get(key)), None)
        is_tool = isinstance(each.get("name"), str) and isinstance(schema, dict) and "properties" in schema
        if is_tool and (schema["properties"] or each.get("description") or each.get("strict")):
            schema = json.loads(re.sub(r'"type": "[A-Z]+"', lambda m: m[0].lower(), json.dumps(schema)))
            strict = each.get("strict") or found.get(each["name"], [None])[-1]
            found[each["name"]] = (each.get("description") or "", schema, strict or None)
    return found


def request_keys(span):
    return {
        key.removeprefix("gen_ai.request."): span[key] for key in span if key.startswith("gen_ai.request.")
    }


def settings(*sources):
    given = {key: decoded(value) for source in sources for key, value in (decoded(source) or {}).items()}
    found = {}
    for key, value in given.items():
        if isinstance(value, str) and re.fullmatch(r"true|false|-?[\d.]+", value):
            value = json.loads(value)
        value = {k: v for k, v in value.items() if v} if isinstance(value, dict) else value
        if key == "toolChoice":
            found["tool_choice"] = value["type"]
        elif value not in (None, "", [], {}, -1) and not _NO_SETTINGS.fullmatch(key):
            found[key] = value
    return found


def without_nulls(messages):
    return [{key: value for key, value in message.items() if value is not None} for message in messages]
