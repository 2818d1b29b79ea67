"""A message's text and attachments, from OpenAI's chat parts to each API's own."""

import re

from whatifd.config.models import ApiName
from whatifd.models.apis.api import Json
from whatifd.traces.messages import attachments_of, text_of
from whatifd.traces.trace import Message

_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
# Only the provider that stores a file knows its id.
_FILE_ID_PREFIXES = {"anthropic": "file_", "openai-chat": "file-", "openai-responses": "file-"}


def content_for(api: ApiName, message: Message) -> str | list[Json]:
    """Attachments that the API cannot take are left out, so ask `attachment_for` first."""
    if "rendered" in message:  # The prompt that the app made of the user's words, as with retrieved context.
        return text_of({"content": message["rendered"]})
    attachments = attachments_of(message)
    if not attachments or message.get("role") != "user":
        return text_of(message)
    kind = "input_text" if api == "openai-responses" else "text"
    parts = (
        attachment_for(api, part)
        if part in attachments
        else (text := text_of({"content": [part]})) and {"type": kind, "text": text}
        for part in message["content"]
    )
    return [part for part in parts if part]


def attachment_for(api: ApiName, part: Json) -> Json | None:
    """`None` where the API has no equivalent."""
    kind, held = part["type"], attached(part)
    if "file_id" in held and not str(held["file_id"]).startswith(_FILE_ID_PREFIXES[api]):
        return None
    if api == "openai-chat":
        return None if "file_url" in held or (kind == "image_url" and "url" not in held) else part
    if kind == "input_audio":
        return None
    if api == "anthropic":
        source = _source(held)
        return source and {"type": "document" if kind == "file" else "image", "source": source}
    if kind == "file":
        return {"type": "input_file"} | ({"filename": "document.pdf"} if "file_data" in held else {}) | held
    return {"type": "input_image"} | {"image_url" if key == "url" else key: held[key] for key in held}


def attached(part: Json) -> Json:
    """What a chat part holds under the key that is its type."""
    held = part.get(part["type"])
    return held if isinstance(held, dict) else {"url": held}


def _source(held: Json) -> Json | None:
    if "file_id" in held:
        return {"type": "file", "file_id": held["file_id"]}
    link = str(held.get("url") or held.get("file_data") or held.get("file_url"))
    if inline := _DATA_URL.fullmatch(link):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": link} if link.startswith("http") else None
