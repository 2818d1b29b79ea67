"""A span's attributes and events, under the GenAI, OpenInference and vendors' conventions."""

import re
from functools import cache, lru_cache
from typing import Any

from whatifd.traces.formats.apis import api_named_by
from whatifd.traces.formats.damage import is_placeholder
from whatifd.traces.formats.spans import Kind, Span
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode,
    first,
    label,
    langfuse_counts,
    mapping,
    objects,
    token_counts,
)

Event = tuple[str, Record]

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat", "chat_model", "completion"), "model"),
    **dict.fromkeys(("text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("evaluator", "guardrail", "embedding", "embeddings"), "check"),
}
_KIND_KEYS = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "langsmith.span.kind",
    "mlflow.spanType",
)
_MODEL_KEYS = (
    "gen_ai.request.model",
    "llm.model_name",
    "gen_ai.response.model",
    "ai.model.id",
    "langfuse.observation.model.name",
)
_INPUT_KEYS = (
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "input.value",
    "gen_ai.input.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "llm.prompts",
    "ai.prompt.messages",
    "ai.prompt",
    "gcp.vertex.agent.llm_request",
    "langfuse.observation.input",
    "langfuse.trace.input",
    "traceloop.entity.input",
    "mlflow.spanInputs",
    "request_data",
)
_OUTPUT_KEYS = (
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "output.value",
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
    "langfuse.observation.output",
    "langfuse.trace.output",
    "traceloop.entity.output",
    "mlflow.spanOutputs",
    "response_data",
    "final_result",
)
_TOOLS_KEYS = ("gen_ai.tool.definitions", "llm.tools", "ai.prompt.tools", "llm.request.functions")
_SETTINGS_KEYS = ("llm.invocation_parameters", "gen_ai.request", "langfuse.observation.model.parameters")
_API_KEYS = ("gen_ai.response.id", "ai.model.provider", "gen_ai.system", "url.full", "http.url")
_CALL_ID_KEYS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_PROVIDER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_NUMBERED_MESSAGES = (("llm", "input_messages"), ("gen_ai", "prompt"))


class Attributes:
    """Attributes by dotted name, whether an exporter flattened them, nested them or did some of each."""

    def __init__(self, raw: Record) -> None:
        self.tree = _nest(raw)

    def get(self, *names: str) -> Any:
        found = self.all(*names)
        return found[0] if found else None

    def all(self, *names: str) -> list[Any]:
        found, tree = [], self.tree
        for top, path in _paths(names):
            if (node := tree.get(top)) is None:
                continue
            for key in path:
                if not isinstance(node, dict) or (node := node.get(key)) is None:
                    break
            else:
                found.append(node if type(node) is str else _listed(node))
        return [value for value in found if not blank(value)] if found else found

    def label(self, *names: str) -> str | None:
        for value in map(decode, self.all(*names)):
            if isinstance(value, (str, int)) and not is_placeholder(value):
                return str(value)
        return None

    def lack_messages(self) -> bool:
        """Whether the first messages are gone, which a full span drops first. Some tracers count from 1."""
        for group, name in _NUMBERED_MESSAGES:
            node = mapping(self.tree.get(group)).get(name)
            if isinstance(node, dict) and not node.keys() & {"0", "1"} and any(map(str.isdecimal, node)):
                return True
        return False


@cache
def _paths(names: tuple[str, ...]) -> list[tuple[str, list[str]]]:
    return [(top, path) for top, *path in (name.split(".") for name in names)]


@lru_cache(maxsize=256)
def _places(names: tuple[str, ...]) -> list[tuple[str, list[str], str]]:
    """Longer names go first, so that `ai.prompt.messages` is not hidden by `ai.prompt`."""
    split = ((name, name.split(".")) for name in sorted(names, key=len, reverse=True))
    return [(name, path, leaf) for name, (*path, leaf) in split]


def _nest(flat: Record) -> Record:
    tree: Record = {}
    for name, path, leaf in _places(tuple(flat)):
        value = flat[name]
        if not value and blank(value):
            continue
        node = tree
        for key in path:
            if type(inner := node.get(key)) is not dict:
                inner = node[key] = {}
            node = inner
        if isinstance(value, dict):
            node[leaf] = {**value, **mapping(node.get(leaf))}
        else:
            node.setdefault(leaf, value)
    return tree


def _listed(node: Any) -> Any:
    """Numbered keys as lists, in the order of their numbers."""
    if isinstance(node, list):
        return [_listed(_nest(item) if _is_flat(item) else item) for item in node]
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_listed(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: value if type(value) is str else _listed(value) for key, value in node.items()}


def _is_flat(item: Any) -> bool:
    prefixes = ("message.", "message_content.", "tool_call.", "tool.")
    return isinstance(item, dict) and any(key.startswith(prefixes) for key in item)


def read_attributes(span: Span, attributes: Attributes, events: list[Event]) -> None:
    """Add what the attributes and events say to a span."""
    events = [*events, *((label(e, "event.name") or "", e) for e in objects(attributes.get("events")))]
    span.model = span.model or attributes.label(*_MODEL_KEYS)
    span.lost_attributes = span.lost_attributes or attributes.lack_messages()
    if span.kind == "other":
        span.kind = _kind(attributes, span.model)
    for source in (attributes, *(Attributes(body) for name, body in events if name.startswith("gen_ai."))):
        span.inputs += [value for value in source.all(*_INPUT_KEYS) if span.kind == "tool" or value != "{}"]
        span.outputs += [value for value in source.all(*_OUTPUT_KEYS) if span.kind == "tool" or value != "{}"]
        span.system = span.system or source.get("gen_ai.system_instructions", "system_prompt")
        span.tools = span.tools or source.get(*_TOOLS_KEYS)
    if reply := mapping(attributes.get("ai.response")):
        text = first(reply, "text", "object")
        span.outputs.append({"role": "assistant", "content": text, "tool_calls": reply.get("toolCalls")})
    _read_message_events(span, events)
    if span.kind == "tool":
        span.name = attributes.label("gen_ai.tool.name", "tool.name", "ai.toolCall.name") or span.name
        span.call_id = span.call_id or attributes.label(*_CALL_ID_KEYS)
        schema = mapping(attributes.get("gen_ai.tool.json_schema", "tool.parameters"))
        if "properties" in schema:
            description = attributes.get("gen_ai.tool.description", "tool.description")
            span.tools = [{"name": span.name, "description": description, "parameters": schema}]
        if attributes.get("gen_ai.tool.status") == "error":
            span.error = span.error or "The tool failed."
    else:
        usage = mapping(attributes.get("gen_ai.usage", "llm.token_count"))
        span.usage = span.usage or token_counts({k: v for k, v in usage.items() if "cache" not in k})
        span.usage = span.usage or langfuse_counts(attributes.get("langfuse.observation.usage_details"))
        for stated in attributes.all(*_SETTINGS_KEYS):
            span.parameters = mapping(stated) | span.parameters
        span.tools = span.tools or span.parameters.get("tools")
        span.tools = span.tools or mapping(attributes.get("model_request_parameters")).get("function_tools")
        span.api = span.api or api_named_by(*attributes.all(*_API_KEYS))
        # `gen_ai.system` is the provider's name, and tracers file it among the settings too.
        if not _PROVIDER_NAME.fullmatch(str(stated := span.parameters.get("system"))):
            span.system = span.system or stated


def _kind(attributes: Attributes, model: str | None) -> Kind:
    if named := attributes.label(*_KIND_KEYS):
        return KINDS.get(named.lower(), "other")
    if attributes.label("gen_ai.tool.name", "ai.toolCall.name"):
        return "tool"
    return "model" if model else "other"


def _read_message_events(span: Span, events: list[Event]) -> None:
    """The older convention: one event for each message, and one for the reply."""
    messages = []
    for name, body in events:
        body = {**body, **mapping(body.get("gen_ai.event.content"))}
        if name == "gen_ai.choice":
            reply = decode(first(body, "message", "content"))
            is_bare = span.kind == "model" and not isinstance(reply, dict)
            message = {"role": "assistant", **({"content": reply} if is_bare else mapping(reply))}
            span.outputs += [] if blank(reply) else [message if span.kind == "model" else reply]
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            messages.append({"role": name.split(".")[1], **body})
    if messages:
        span.inputs.append(messages[0].get("content") if span.kind == "tool" else messages)
