"""Which endpoints and providers the environment's variables set up."""

import os
import re

from whatifd.config.models import ApiName
from whatifd.models.names import RUN_LOCALLY
from whatifd.models.route import ANTHROPIC_TOKEN

_FIRST_PARTY = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}
_OTHER_URL_VARIABLES = {
    "OPENAI": ("OPENAI_API_BASE",),
    "ANTHROPIC": ("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
}
# How the names of the variables begin that each of Inspect's hosted providers reads.
_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", ANTHROPIC_TOKEN, "ANTHROPIC_BASE_URL"),
    "anthropic/azure": ("AZUREAI_ANTHROPIC_", "AZURE_ANTHROPIC_"),
    "anthropic/bedrock": ("AWS_", "ANTHROPIC_BEDROCK_"),
    "anthropic/vertex": ("ANTHROPIC_VERTEX_",),
    "openai/azure": ("AZUREAI_OPENAI_", "AZURE_OPENAI_"),
    "openai/bedrock": ("AWS_", "BEDROCK_"),
    "azureai": ("AZUREAI_", "AZURE_"),
    "bedrock": ("AWS_", "BEDROCK_"),
    "sagemaker": ("AWS_",),
    "litellm-proxy": ("LITELLM_",),
    "google": ("GOOGLE_", "GEMINI_"),
    "grok": ("GROK_", "XAI_"),
    "hf-inference-providers": ("HF_TOKEN",),
    **{
        name: (f"{name.upper()}_",)
        for name in (
            *("cloudflare", "deepseek", "fireworks", "groq", "meta", "mistral", "moonshot"),
            *("openrouter", "perplexity", "sambanova", "together"),
        )
    },
}
# CI machines come with others, such as AWS_CA_BUNDLE and AZURE_EXTENSION_DIR.
_OF_AN_ACCOUNT = (
    *("_KEY", "_TOKEN", "_TOKEN_BEDROCK", "_CREDENTIALS", "_PROFILE", "_ROLE_ARN"),
    *("_BASE_URL", "_ENDPOINT", "_REGION", "_PROJECT", "_PROJECT_ID"),
)


def sdk_of(api: ApiName | None) -> str:
    return "ANTHROPIC" if api == "anthropic" else "OPENAI"


def url_variable(sdk: str) -> str:
    """The SDK's own, unless only LangChain's or LiteLLM's is set. The key is then meant for that address."""
    names = [f"{sdk}_BASE_URL", *_OTHER_URL_VARIABLES.get(sdk, ())]
    return next((name for name in names if os.environ.get(name)), names[0])


def base_url(sdk: str) -> str:
    given = os.environ.get(url_variable(sdk)) or os.environ.get("INSPECT_EVAL_MODEL_BASE_URL") or ""
    return given.strip() or _FIRST_PARTY[sdk]


def key_variable(sdk: str) -> str:
    return ANTHROPIC_TOKEN if sdk == "ANTHROPIC" and os.environ.get(ANTHROPIC_TOKEN) else f"{sdk}_API_KEY"


def has_key(sdk: str) -> bool:
    return bool(os.environ.get(key_variable(sdk)))


def has_gateway(sdk: str) -> bool:
    return not is_same_host(base_url(sdk), _FIRST_PARTY[sdk])


def is_same_host(url: str, other: str) -> bool:
    """With the same scheme and port too."""
    origin, others = (re.split(r"(?<![:/])/|[?#]", each.lower())[0] for each in (url, other))
    return origin == others


def provider_of(inspect_name: str) -> str:
    """With the cloud that hosts it, as in `openai/azure`."""
    parts = inspect_name.split("/")
    return hosted if len(parts) > 2 and (hosted := "/".join(parts[:2])) in _VARIABLES else parts[0]


def needs_no_account(provider: str) -> bool:
    """These names say where their calls go."""
    return provider in (*RUN_LOCALLY, "openai-api", "openai-api-completions", "vllm-completions")


def is_inspects(inspect_name: str) -> bool:
    """Whether Inspect comes with its provider, as it does not with `azure` or `meta-llama`."""
    provider = provider_of(inspect_name)
    return provider in _VARIABLES or needs_no_account(provider)


def is_set_up(provider: str, ending: str | tuple[str, ...] = _OF_AN_ACCOUNT) -> bool:
    """Whether one of the provider's own variables, with a name that ends so, has a value."""
    own = _VARIABLES.get(provider, ())
    return any(name.startswith(own) and name.endswith(ending) and os.environ[name] for name in os.environ)
