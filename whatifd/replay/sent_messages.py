"""The conversation of a request that the builtin runner sends, with the variant's system prompt."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from whatifd.models.apis import APIS
from whatifd.models.apis.api import Api, Json
from whatifd.models.apis.parts import attached, attachment_for
from whatifd.models.apis.writing import conversation_for
from whatifd.replay.case import Case
from whatifd.replay.cases import recorded_request
from whatifd.replay.destination import Destination
from whatifd.replay.variant import Edits, UnreplayableError, Variant
from whatifd.traces.formats.attachments import ATTACHMENT
from whatifd.traces.messages import SYSTEM_ROLES, attachments_of, text_of

EARLIER_THINKING = "the thinking of earlier turns"
_FINDINGS = "what the provider's own tools found"
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_TRANSLATED = re.compile(
    r"message|refusal|(input_|output_)?(text|image|file|audio)|image_url|document"
    r"|tool_use|tool_result|(function|custom_tool)_call(_output)?"
)
# These refuse thinking that was written under another system prompt or other tools.
_BINDS_THINKING = re.compile(r"claude-(\w+-(5-[5-9]|[6-9])|fable|mythos)")


def conversation_to_send(case: Case, variant: Variant, to: Destination) -> tuple[Json, list[str]]:
    """The keys of the request that hold it, and what it loses on the way.

    Raises `UnreplayableError` for an attachment that cannot be sent.
    """
    prompt = variant.settings(case).system_prompt
    request = next((each for each in case.trace.model_requests if each.items), None)
    results = (call.output or "" for call in case.recorded_calls if case.step is None)
    unsent = ["a tool result's attachment"] if any(ATTACHMENT["text"] in text for text in results) else []
    if request and request.api == to.api:
        api = APIS[request.api]
        recorded: Json = {api.items_key: request.items}
        recorded |= {api.system_key: request.system} if api.system_key and request.system else {}
        body = _with_prompt(api, recorded, variant.edits, prompt)
        is_edited = body != recorded or variant.edits.tools is not None
        if not _refuses_thinking(api, body, to, is_edited=is_edited):
            return body, unsent
        items = api.items(body)
        lost = [name for name in _lost(api, items) if name != _FINDINGS]
        return (api.with_items(body, _without_thinking(items)) if lost else body), unsent + lost
    messages = recorded_request(case)
    for part in (part for message in messages for part in attachments_of(message)):
        if not (attachment_for(to.api, part) if to.api else _is_inline_image(part)):
            raise UnreplayableError(f"the user sent an attachment that {to.route.model} cannot be given")
    if request:
        api = APIS[request.api]
        unsent += _lost(api, api.items({api.items_key: request.items}))
    if to.api != "openai-chat" and any(m.get("name") and m["role"] != "tool" for m in messages):
        unsent.append("the speakers' names")
    messages = _with_prompt(APIS["openai-chat"], {"messages": messages}, variant.edits, prompt)["messages"]
    return conversation_for(to.api, messages) if to.api else {"messages": messages}, unsent


def _is_inline_image(part: Json) -> bool:
    """Inspect would fetch a URL, or read a path, that a trace names."""
    return part["type"] == "image_url" and str(attached(part).get("url")).startswith("data:image/")


def _with_prompt(api: Api, body: Json, edits: Edits, prompt: str | None) -> Json:
    """The prompt stands for the first system message, and the edits apply to the later ones too."""
    seen = 0

    def rewritten(content: Any) -> Any:
        nonlocal seen
        if not (old := text_of({"content": content})):
            return content
        seen += 1
        new = edits.edited(old)[0] if seen > 1 else old if prompt is None else prompt
        return content if new == old else _with_text(content, new, lambda text: edits.edited(text)[0])

    body = dict(body)
    if api.system_key in body and (system := rewritten(body.pop(api.system_key))):
        body[api.system_key] = system
    if isinstance(body[api.items_key], list):
        items = (
            item | {"content": rewritten(item.get("content"))} if item.get("role") in SYSTEM_ROLES else item
            for item in body[api.items_key]
        )
        body[api.items_key] = [i for i in items if i.get("role") not in SYSTEM_ROLES or i["content"]]
    return api.with_first_system_text(body, prompt) if prompt and not seen else body


def _with_text(content: Any, text: str, edit: Callable[[str], str]) -> Any:
    """Blocks and their cache marks stay as they are, unless the new text cannot be told into blocks."""
    if not (text and isinstance(content, list)):
        return text
    blocks = [block | {"text": edit(block["text"])} for block in content if "text" in block]
    if text_of({"content": blocks}) == text:
        return [block for block in blocks if block["text"]]
    return [{key: value for block in blocks for key, value in block.items()} | {"text": text}]


def _refuses_thinking(api: Api, body: Json, to: Destination, *, is_edited: bool) -> bool:
    """Whether the provider would refuse the recorded thinking, or may no longer have it."""
    if api.name == "anthropic":
        return (is_edited or to.is_new_model) and bool(_BINDS_THINKING.search(to.route.name))
    thoughts = [item for item in api.items(body) if item.get("type") == "reasoning"]
    return any(to.is_new_model or not item.get("encrypted_content") for item in thoughts)


def _without_thinking(items: list[Json]) -> Iterator[Json]:
    for item in (item for item in items if item.get("type") not in _THINKING):
        # An item that keeps its id is refused without the reasoning that came with it.
        kept = {
            key: value for key, value in item.items() if key != "id" or item.get("type") == "item_reference"
        }
        if isinstance(kept.get("content"), list):
            kept["content"] = [block for block in kept["content"] if block["type"] not in _THINKING]
        if kept.get("content") != []:
            yield kept


def _lost(api: Api, items: list[Json]) -> Iterator[str]:
    """What only the API that recorded it can be given."""
    asked = max((index for index, item in enumerate(items) if api.user_text(item)), default=0)
    for index, item in enumerate(items):
        content = item["content"] if isinstance(item.get("content"), list) else []
        for kind in (part.get("type") or "message" for part in (item, *content)):
            if kind in _THINKING or kind == "reasoning_text":
                yield "the thinking of this turn" if index > asked else EARLIER_THINKING
            elif not _TRANSLATED.fullmatch(kind):
                yield _FINDINGS
