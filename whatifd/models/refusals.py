"""What it means when a provider turns a request down."""

import re

from whatifd.base.faults import Fault
from whatifd.errors import RunStoppedError
from whatifd.models.endings import REFUSED, TOO_LONG

# OpenAI has codes for these. Anthropic and the gateways tell them apart only by their words.
_KNOWN = {
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|maximum context length"
    r"|(prompt|input) is too long|exceed context limit": TOO_LONG,
    r"invalid_prompt|content_policy_violation|content[_ ]filter|(bio|cyber)_policy": REFUSED,
}
_UNKNOWN_MODEL = re.compile(r"model_not_found|Invalid model name|not a valid model ID")


def stop_if_all_would_fail(status: int | None, text: str, *, service: str, model: str, key_env: str) -> None:
    """Raises `RunStoppedError` for a wrong key or an unknown model. `text` is the reply's body."""
    if status in (401, 403):
        raise RunStoppedError(
            "invalid_api_key",
            f"{service} refused the API key for {model} (HTTP {status}).",
            f"Set {key_env} to a valid key that may use this model."
            if key_env
            else "No key was sent. Name the variable that holds it in this model's key_env, under models.",
        ) from None
    if status == 404 or (status == 400 and _UNKNOWN_MODEL.search(text)):
        raise RunStoppedError(
            "model_not_found",
            f"{service} does not know the model {model} (HTTP {status}).",
            "Check its name and the base URL. For a retired model in the traces, set control.model.",
        ) from None


def fault_of_refusal(status: int, text: str) -> Fault:
    """For a reply that blames this one request."""
    if status == 413:
        return TOO_LONG
    known = (fault for words, fault in _KNOWN.items() if re.search(words, text, re.IGNORECASE))
    return next(known, Fault(kind="error", code="model_error", summary=f"HTTP {status}", status=status))
