"""Where a recorded request is to go, and which settings reach the model there."""

import re
from dataclasses import dataclass

from whatifd.config.models import ApiName
from whatifd.models.route import Route
from whatifd.replay.equivalents import reasons_by_default
from whatifd.traces.formats.settings import API_SETTINGS

# What each of Inspect's providers passes on. It drops the rest in silence.
_PENALTIES = "frequency_penalty presence_penalty seed"
_OPENAI_LIKE = f"temperature top_p {_PENALTIES} reasoning_effort response_schema"
_INSPECT_SETTINGS = {
    "anthropic": "effort parallel_tool_calls reasoning_effort reasoning_tokens response_schema",
    "azureai": f"temperature top_p {_PENALTIES}",
    "bedrock": "temperature top_p top_k effort reasoning_effort reasoning_tokens response_schema",
    "google": f"{_OPENAI_LIKE} top_k reasoning_tokens",
    "hf": "temperature top_p top_k seed",
    "mistral": _OPENAI_LIKE,
    **dict.fromkeys(("groq", "grok"), f"{_OPENAI_LIKE} parallel_tool_calls"),
    "*": f"{_OPENAI_LIKE} parallel_tool_calls logit_bias",
}
# It passes these on only for the models that match. A model that is newer than this list is refused them.
_THINKING_GEMINI = r"gemini-(2\.5|[3-9])"
_THINKING_CLAUDE = r"claude-(3-7|[a-z]+-[4-9])"
_ONLY_FOR = {
    ("google", "reasoning_effort"): _THINKING_GEMINI,
    ("google", "reasoning_tokens"): _THINKING_GEMINI,
    ("bedrock", "reasoning_effort"): f"{_THINKING_CLAUDE}|gpt-|nova-2",
    ("bedrock", "reasoning_tokens"): _THINKING_CLAUDE,
    ("bedrock", "effort"): r"claude-(opus-4-5|[a-z]+-(4-[6-9]|[5-9]))",
    ("bedrock", "response_schema"): r"claude-[a-z]+-(4-[5-9]|[5-9])",
    ("grok", "reasoning_effort"): r"grok-(3-mini|4[.-][1-9f]|[5-9])",
    ("hf", "tool_choice"): "^$",
    **dict.fromkeys(
        (("moonshot", name) for name in ("temperature", "top_p", "frequency_penalty", "presence_penalty")),
        "moonshot-v1",
    ),
}
_NOT_WHILE_REASONING = f"temperature top_p top_k logit_bias {_PENALTIES}".split()
# The efforts that reach each provider as they are. Inspect or the provider rounds the others.
_EFFORTS = {
    "deepseek": "none low high",
    "mistral": "none high",
    "moonshot": "low high",
    **dict.fromkeys(
        ("bedrock", "fireworks", "google", "grok", "groq", "meta", "ollama", "sambanova", "together"),
        "low medium high",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Destination:
    """Where a recorded request is to go.

    Attributes:
        origin: The API that recorded it, or else the one that its model is reached on.
        is_certain: The trace says so itself.
        is_logged: Its settings are just as they were sent.
    """

    route: Route
    origin: ApiName | None
    is_certain: bool = False
    is_logged: bool = False
    is_new_model: bool = False

    @property
    def api(self) -> ApiName | None:
        return self.route.api

    @property
    def is_translated(self) -> bool:
        return self.api != self.origin

    def has(self, name: str) -> bool:
        if self.api:
            return name in API_SETTINGS[self.api]
        provider, model = self.route.model.partition("/")[0], self.route.name
        if provider in ("bedrock", "openai") and name in _NOT_WHILE_REASONING and reasons_by_default(model):
            return False
        if not re.search(_ONLY_FOR.get((provider, name), ""), model):
            return False
        own = _INSPECT_SETTINGS.get(provider, _INSPECT_SETTINGS["*"])
        return name in ("max_tokens", "stop_seqs", "tool_choice", *own.split())

    def alters(self, name: str, value: object) -> bool:
        """Whether Inspect would send another value in the place of this one."""
        provider = self.route.model.partition("/")[0]
        if self.api or name != "reasoning_effort" or provider not in _EFFORTS:
            return False
        can_stop = "gemini-2.5-flash" in self.route.name
        return value not in _EFFORTS[provider].split() and not (can_stop and value == "none")
