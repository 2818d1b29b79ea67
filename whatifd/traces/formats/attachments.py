"""An image, a file or a sound in any dialect, as an OpenAI chat part."""

from whatifd.traces.formats.values import Record, decode, dig, first, label, mapping

ATTACHMENT = {"type": "text", "text": "[an attachment that the trace does not hold]"}
_SOUNDS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
TRACERS_REFERENCE = "@@@"


def attachment(raw: Record, kind: str) -> Record:
    """A part that can be sent again, a text document as text, and else a placeholder.

    A file that is known by its address has `file_url`, which only the Responses API spells so.
    """
    if kind in ("input_audio", "file") and isinstance(inner := raw.get(kind), dict):
        held = label(inner, "data", "file_data", "file_id", "file_url") or TRACERS_REFERENCE
        return dict(ATTACHMENT) if TRACERS_REFERENCE in held[:100] else {"type": kind, kind: inner}
    source = mapping(first(raw, "source", "inline_data", "inlineData")) or raw
    media_type = label(source, "media_type", "mime_type", "mimeType", "mediaType") or ""
    data = label(source, "data", "content", "base64", "file_data")
    if data and source.get("type") == "text":
        return {"type": "text", "text": data}
    link = decode(first(source, "image_url", "image", "url", "uri", "file_url"))
    url = dig(link, "url") or dig(link, "image", "url") or link
    if data and TRACERS_REFERENCE not in data[:100]:
        if media_type in _SOUNDS:
            return {"type": "input_audio", "input_audio": {"data": data, "format": _SOUNDS[media_type]}}
        url = (
            data if data.startswith(("data:", "http")) else media_type and f"data:{media_type};base64,{data}"
        )
    is_image = "image" in kind or media_type.startswith("image/")
    if not (isinstance(url, str) and url.startswith(("data:", "http"))):
        if not (file_id := label(mapping(link) or source, "file_id")):
            return dict(ATTACHMENT)
        key = "image_url" if is_image else "file"
        return {"type": key, key: {"file_id": file_id}}
    if is_image:
        detail = label(raw, "detail") or label(mapping(link), "detail")
        return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}
    if kind not in ("document", "input_file") and media_type != "application/pdf":
        return dict(ATTACHMENT)
    file = {"file_data" if url.startswith("data:") else "file_url": url}
    name = label(raw, "filename", "title")
    return {"type": "file", "file": file | ({"filename": name} if name else {})}
