"""From a model's name as a tracer spelled it to Inspect's, and the endpoint that it would reach."""

import os
import re

_FAMILIES = {
    r"claude": "anthropic",
    r"(ft:)?(gpt-|chatgpt|o\d)": "openai",
    r"gemini": "google",
    r"(mistral|codestral|ministral|magistral)-": "mistral",
    r"grok-": "grok",
    r"deepseek-(chat|reasoner)": "deepseek",
    r"(\w+\.)?(anthropic|amazon|meta)\.": "bedrock",
}
RUN_LOCALLY = ("hf", "mockllm", "ollama", "llama-cpp-python", "vllm", "sglang", "transformer_lens", "nnterp")
_PREFIXES = {"models": "google", "gemini": "google", "google-gla": "google", "xai": "grok"}
_ENDPOINTS = ("BASE_URL", "API_BASE", "_ENDPOINT")
_TRACERS = ("LANGFUSE_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "PHOENIX_", "MLFLOW_", "DD_", "BRAINTRUST_")


def inspect_name(model: str) -> str | None:
    """`provider/model`, or `None` where the provider cannot be told."""
    if match := re.fullmatch(r"(anthropic|openai|google-gla|groq|mistral|bedrock|ollama):(.+)", model):
        model = "/".join(match.groups())
    prefix, slash, rest = model.partition("/")
    if slash:
        return f"{_PREFIXES.get(prefix, prefix)}/{rest}"
    return next(
        (f"{provider}/{model}" for family, provider in _FAMILIES.items() if re.match(family, model)), None
    )


def endpoints(model: str = "") -> dict[str, str]:
    """The environment's base URLs that may bear on this model, or on any."""
    words = ["INSPECT", *re.split(r"[/-]", model.upper().rpartition("/")[0])]
    names = (name for name in os.environ if name.endswith(_ENDPOINTS) and not name.startswith(_TRACERS))
    return {name: os.environ[name] for name in names if any(word in name for word in words)}
