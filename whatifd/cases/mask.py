"""Masking a case so that its tool calls still match their recordings."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from whatifd.base.credentials import credentials
from whatifd.cases.stand_ins import StandIns, private_values
from whatifd.traces.messages import SYSTEM_ROLES, exchanges, parse_structure, text_of
from whatifd.traces.trace import Trace

Change = Callable[[str], str]

# What only the model's API reads: ids, attachments, and reasoning that it has sealed.
_OPAQUE = {
    *("id", "tool_call_id", "tool_use_id", "call_id", "file_id", "image_url", "file", "file_data"),
    *("file_url", "input_audio", "data", "signature", "encrypted_content", "encrypted_index"),
    *("thought_signature", "cache_control"),
}
_ARGUMENTS = ("input", "args", "arguments", "response", "json")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*')
_WORD = re.compile(r"[^\W\d_]{3,}|\d{3,}")


def masked(trace: Trace) -> tuple[Trace, bool]:
    """The trace with stand-ins for its keys, addresses and long numbers, and whether all of them have one."""
    texts: dict[str, str] = {}

    def note(text: str) -> str:
        return texts.setdefault(text, text)

    _changed(trace, note, note_pairs=note)
    found = dict.fromkeys(value for text in texts for value in private_values(text))
    found |= dict.fromkeys(secret for secret in credentials() if any(secret in text for text in texts))
    needed = _needed_by_calls(trace, list(found))
    stand_ins = StandIns([value for value in found if value not in needed], trace.trace_id)
    return _changed(trace, cache(stand_ins.put_into)), not needed


def _needed_by_calls(trace: Trace, values: list[str]) -> set[str]:
    """The values that a replay could not put into its calls, were they masked.

    That is so where the agent has one from its code or its instructions, which a change may bring unmasked,
    and where it takes only a part of one, or joins one to other text.
    """
    messages, needed, put_into = trace.conversation, set[str](), StandIns(values, "").put_into
    calls = [exchange for exchange in exchanges(messages) if exchange.index >= trace.history_length]
    if not (calls and values):
        return needed
    instructions = _all_text([trace.tools, *(text_of(m) for m in messages if m.get("role") in SYSTEM_ROLES)])
    own = set(private_values(instructions))
    seen, before, after, position = set[str](), "", "", 0
    for exchange in calls:
        given = _all_text([messages[position : exchange.index], None if position else trace.metadata])
        seen |= set(private_values(given)) - own
        before, after, position = before + given.lower(), after + put_into(given).lower(), exchange.index
        args = _all_text(exchange.call["function"].get("arguments"))
        for value in private_values(args):
            forms = [v for v in seen if v.isdecimal() and (v.endswith(value) or value.endswith(v))]
            if not (value in seen or forms or (value.lower() in before and value not in own)):
                needed.add(value)
        for word in _WORD.findall(put_into(args).lower()):
            if word not in after:
                needed.update(v for v in values if word in v.lower() or (v.isdecimal() and v in word))
    return needed


def _all_text(value: Any) -> str:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    _Walk(note).over(value, is_data=True)
    return "".join(f"{text}\n" for text in texts)


def _changed(trace: Trace, change: Change, note_pairs: Change = str) -> Trace:
    over = _Walk(change, note_pairs).over
    return replace(
        trace,
        messages=over(trace.conversation),
        input=None,
        output=None,
        model_requests=[
            replace(each, items=over(each.items), system=over(each.system), settings=over(each.settings))
            for each in trace.model_requests
        ],
        later_calls=[
            replace(call, system_prompt=over(call.system_prompt), settings=over(call.settings))
            for call in trace.later_calls
        ],
        model_parameters=over(trace.model_parameters),
        metadata=over(trace.metadata, is_data=True),
        **{
            name: over(getattr(trace, name)) for name in ("expected", "user_id", "session_id", "name", "tags")
        },
    )


class _Walk:
    """Passes each text through `change`.

    `note_pairs` sees each value with its key, which may mark a secret.
    """

    def __init__(self, change: Change, note_pairs: Change = str) -> None:
        self._change, self._note_pairs = change, note_pairs

    def over(self, value: Any, *, is_data: bool = False) -> Any:
        """In data, such as a call's arguments, keys and numbers are content too."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            changed = ((item, self.over(item, is_data=is_data)) for item in value)
            # An API refuses reasoning that no longer fits its signature.
            return [new for old, new in changed if is_data or new == old or not _is_signed(old)]
        if isinstance(value, dict) and is_data:
            self._note(value)
            return {self._change(str(key)): self.over(item, is_data=True) for key, item in value.items()}
        if isinstance(value, dict):
            return {
                key: item if key in _OPAQUE else self.over(item, is_data=key in _ARGUMENTS)
                for key, item in value.items()
            }
        return int(self._change(str(value))) if is_data and type(value) is int else value

    def _text(self, text: str) -> str:
        """JSON stays valid, and laid out as it was."""
        if isinstance(parsed := parse_structure(text), str):
            return self._change(text)
        if self._note_pairs is not str:
            self.over(parsed, is_data=True)
        return _JSON_TOKEN.sub(lambda token: self._token(token[0]), text)

    def _token(self, token: str) -> str:
        value = json.loads(token)
        changed = self.over(value, is_data=True)
        return token if changed == value else json.dumps(changed, ensure_ascii=False)

    def _note(self, pairs: dict[Any, Any]) -> None:
        for key, item in pairs.items():
            if isinstance(item, str) and " " not in item:
                self._note_pairs(f"{key}={item}")


def _is_signed(block: Any) -> bool:
    return isinstance(block, dict) and "signature" in block
