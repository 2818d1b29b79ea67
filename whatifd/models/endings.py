"""Telling a model's answer from its thinking, and from a reply that is no answer."""

import re

from whatifd.base.faults import Fault
from whatifd.traces.messages import parse_structure

CUT = Fault(kind="error", code="reply_cut", summary="the reply was cut off at max_tokens")
REFUSED = Fault(kind="error", code="reply_refused", summary="the model or its provider's filter refused")
TOO_LONG = Fault(kind="error", code="context_too_long", summary="it does not fit the model's context window")

_THINKING_STARTS = re.compile(r"^\s*<think(ing)?\b[^>]*>", re.MULTILINE)
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")


def without_thinking(text: str) -> str | None:
    """What follows the thinking that some models write into their text. `None` if that never ends.

    The opening tag may be absent, since some chat templates put it in the prompt.
    """
    if not isinstance(parse_structure(text.strip().strip("`").removeprefix("json").strip()), str):
        return text  # JSON from end to end, so any tag in it is quoted.
    *thinking, answer = _THINKING_ENDS.split(text)
    if _THINKING_STARTS.search(answer):
        return None
    return answer.lstrip() if thinking else answer
