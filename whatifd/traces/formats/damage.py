"""Telling what a tracer left in place of content from the content itself.

A reason completes "It cannot be replayed, since", and holds no trace content.
"""

import re
from typing import Any

from whatifd.traces.formats.values import Record, decode_repr

HIDDEN = "the tracer put a placeholder in place of its content; turn redaction off, or raise its size limit"
CUT = "the tracer cut its content short; raise its limit, such as OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
DROPPED = "the tracer dropped some of its attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
BROKEN = "its messages or tools are not valid JSON; export them again, and do not edit them"
LOST_CALL = "a tool call in it is hidden, cut short or has no name; export it again, with its calls whole"
PRINTED = "the tracer printed an object in place of its content; record the messages as JSON"

# What only a tracer writes counts as a line or as a JSON value too. In a sentence it is someone's words.
_TRACERS = (
    r"__REDACTED__|redacted-by-litellm|\[Scrubbed due to [^\]\n]{1,60}\]"
    r"|<(?:truncated|omitted|fully masked)[ _]due[ _]to[ _][^>\n]{1,80}>"
    r"|\[This value has been dropped because [^\]\n]{1,100}\]"
)
_INSIDE = re.compile(
    rf'(?:^|": ?")(?:{_TRACERS})(?:$|")|litellm_truncated (?:skipped )?\d+ chars|truncated by litellm, this',
    re.M,
)
_SIGNS = ("litellm", "__RED", "[Scrubbed", "<truncated", "<omitted", "<fully masked", "[This value")
_WHOLE = re.compile(
    rf"{_TRACERS}|(?-i:REDACTED|MASKED)|\[object Object\]|\[Filtered\]|<(?:not |un)serializable[^>]*>"
    r"|\*{3,}|\[Circular\]|@@@langfuseMedia:[^@]*@@@"
    r"|(?:[<\[]|\*+ ?|__)(?:(?:large|sensitive|user)[ _])?"
    r"(?:(?:content|input|output|message|prompt|response|value|data|text|media|pii)[ _])?"
    r"(?:redacted|masked|hidden|omitted|truncated|scrubbed|too large)(?:[ _:,-][^>\]\n]{0,80})?"
    r"(?:[>\]]| ?\*+|__)",
    re.I,
)
_WHOLE_STARTS = tuple("<[*_@rRM")  # Most text is spared the pattern.
_LONGEST_PLACEHOLDER = 160
_CUT_MARK = re.compile(
    r"(?:(?:\.\.\.|…) ?[\[(<]truncated|[\[(<]truncated \d+ (?:char|byte))[^\])>]{0,30}[\])>]$", re.I
)
_OPENS_JSON = re.compile(r"""\s*"?(?:\[\s*)*\{\s*\\?["']""")
# A few marks, such as Markdown's, may have been put before it.
_NEARLY_JSON = re.compile(r'''[^\s{]{0,8}\{\s*"''')
_NEARLY_MESSAGES = re.compile(r"""[^\s{]{0,8}\[\{\s*"role":""")
_STRING = re.compile(r""""(?:[^"\\]++|\\.)*+(?:"|\\?\Z)|'(?:[^'\\]++|\\.)*+(?:'|\\?\Z)""", re.S)
_ENVELOPE_KEY = re.compile(
    r"""["'](?:role|messages|choices|candidates|generations|parts|tool_calls|finish_?[rR]eason|lc)\\?["']:"""
    r"""|["'](?:type|object)\\?["']: ?\\?["'](?:text|input_text|message|tool[_-]|chat\.|response)"""
)
_PRINTED = re.compile(
    r"[\[(]?<[\w.<>]+ (?:object |.* )?at 0x[0-9a-fA-F]+>,?[\])]?$|content=['\"].* additional_kwargs=\{"
    r"|(?:\{'\w+': )?\[*(?:[A-Z]\w*)?"
    r"(?:Message|Completion|Response|Result|Output|Request|Chunk)\(\w+=.*[)\]}]$",
    re.S,
)


def is_placeholder(value: Any) -> bool:
    """Whether a tracer put this in the place of a whole value."""
    if isinstance(value, dict):
        return "opik_truncated" in value
    return (
        isinstance(value, str)
        and len(value) < _LONGEST_PLACEHOLDER
        and (text := value.strip()).startswith(_WHOLE_STARTS)
        and _WHOLE.fullmatch(text) is not None
    )


def holds_placeholder(text: str) -> bool:
    """Whether a tracer replaced a piece of this text."""
    # Looking for a word is many times faster than the pattern.
    return any(map(text.__contains__, _SIGNS)) and _INSIDE.search(text) is not None


def ends_in_cut_mark(text: str) -> bool:
    return text.endswith(("]", ")", ">")) and _CUT_MARK.search(text[-50:]) is not None


def is_cut_json(value: Any) -> bool:
    """Whether text opens a JSON object, or a printed one, and stops before it is closed."""
    if not (isinstance(value, str) and _OPENS_JSON.match(value) and isinstance(decode_repr(value), str)):
        return False
    if value.lstrip().startswith('"'):
        return not value.rstrip().endswith('"') or is_cut_json(decode_repr(value).lstrip('"'))
    rest = _STRING.sub("", value)
    return rest.count("{") + rest.count("[") > rest.count("}") + rest.count("]")


def json_fault(value: Any) -> str | None:
    """Why a field that holds nothing but JSON, such as a table's cell of tools, does not decode."""
    if is_placeholder(value):
        return HIDDEN
    if not (isinstance(value, str) and _NEARLY_JSON.match(value) and isinstance(decode_repr(value), str)):
        return None
    return CUT if is_cut_json(value) else BROKEN


def is_cut_envelope(text: str) -> bool:
    """Whether it is the start of messages or of a response. Other cut JSON may be what somebody wrote."""
    return is_cut_json(text) and _ENVELOPE_KEY.search(text[:2000]) is not None


def envelope_fault(text: str) -> str | None:
    """Why text that did not decode is messages or a response all the same."""
    if is_cut_envelope(text):
        return CUT
    is_closed = _OPENS_JSON.match(text) and text.rstrip().endswith(("}", "]"))
    return BROKEN if is_closed and _ENVELOPE_KEY.search(text[:2000]) else None


def payload_fault(value: Any, *, is_reply: bool = False) -> str | None:
    """Why a decoded input or output is not the content. A model that runs out of tokens cuts its own JSON."""
    if is_placeholder(value):
        return HIDDEN
    if not isinstance(value, str):
        return None
    if not is_reply and is_cut_json(value):
        return CUT
    return BROKEN if not is_reply and _NEARLY_MESSAGES.match(value) else text_fault(value)


def text_fault(text: str) -> str | None:
    """Why text that did not decode is an object all the same."""
    return PRINTED if _PRINTED.match(text) else envelope_fault(text)


def is_plain_name(key: Any) -> bool:
    """Whether a reason may quote this key. Any other may be content."""
    return re.fullmatch(r"[A-Za-z_]{1,30}", str(key)) is not None


def unknown_shape(field: str, path: str, value: Record | list[Any]) -> str:
    """The reason for an object at `path` that should have given the input or the output."""
    entries = value.items() if isinstance(value, dict) else ()
    texts = (key for key, item in entries if isinstance(item, str) and is_plain_name(key))
    return (
        f"its {path} is an object of no known shape; name the text in it with source.fields, such as "
        f"{{{field}: {path}.{next(texts, 'KEY')}}}, or write {{{field}: {path}}} if all of it is the text"
    )
