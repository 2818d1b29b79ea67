"""Prompts that are kept in Langfuse."""

from urllib.parse import quote

from whatifd.config.target import ManagedPrompt
from whatifd.errors import SourceError
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.langfuse.client import API, connect
from whatifd.traces.messages import system_prompt_of


def managed_prompt(prompt: ManagedPrompt) -> str:
    """The prompt's template, with its variables unfilled. For a chat prompt, its system messages."""
    client = connect()
    pick = {"version": prompt.version} if prompt.version else {"label": prompt.label or "production"}
    wanted = f"{prompt.name!r} with {' '.join(map(str, *pick.items()))}"
    try:
        template = client.get(f"{API}/v2/prompts/{quote(prompt.name, safe='')}", **pick).get("prompt")
    except SourceRequestError as error:
        if error.status != 404:
            raise
        raise SourceError(
            f"Langfuse at {client.url} has no prompt {wanted}. Check change.langfuse_prompt."
        ) from None
    text = system_prompt_of(template) if isinstance(template, list) else template
    if not isinstance(text, str):
        raise SourceError(
            f"The Langfuse prompt {wanted} has no system message. Add one, or use a text prompt."
        )
    return text
