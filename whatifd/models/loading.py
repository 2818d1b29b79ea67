"""Making Inspect's client for a model."""

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from whatifd.base.credentials import with_bare_urls
from whatifd.base.usercode import describe
from whatifd.errors import RunStoppedError
from whatifd.models import environment
from whatifd.models.route import ANTHROPIC_TOKEN, Route, extra_headers

if TYPE_CHECKING:
    from inspect_ai.model import Model

# These SDKs retry by themselves unless told, which would multiply our retries.
_CLIENT_ARGUMENTS: dict[str, dict[str, Any]] = {
    "anthropic": {"max_retries": 0, "open_telemetry": False},
    "openai": {"max_retries": 0},
    "openai-api": {"max_retries": 0},
}


def load_model(name: str, route: Route | None) -> "Model":
    """It sends each request once, and no request of its own."""
    from inspect_ai.model import GenerateConfig, get_model

    model = route.through_inspect if route else name
    provider = model.partition("/")[0]
    config = GenerateConfig(max_retries=0, max_connections=4096)
    if provider == "openai":  # Or Inspect would make a call to see whether the account may have summaries.
        config.reasoning_summary = "none"
    if route:
        route.check()
    try:
        # CI gives an empty value for a secret that it lacks, which the SDKs would take for a key.
        if not route and os.environ.get(variable := key_variable(name)) == "":
            raise ValueError(f"{variable} is empty")
        arguments = _CLIENT_ARGUMENTS.get(provider, {}) | (_arguments_for(route) if route else {})
        return get_model(model, config=config, memoize=False, **arguments)
    except Exception as error:
        reason = " ".join(re.sub(r"\[/?(bold|blue|red|i|b)\]", "", str(error)).split()) or describe(error)
        raise RunStoppedError(
            "model_unavailable",
            f"Cannot use the model {name}: {with_bare_urls(reason).removeprefix('ERROR: ').rstrip('.')}.",
            "Check the model's name, and set its provider's key in the environment. If a gateway serves "
            "it, set OPENAI_BASE_URL or add it under models.",
        ) from None


def key_variable(model: str) -> str:
    provider = model.removeprefix("openai-api/").partition("/")[0].upper().replace("-", "_")
    return environment.key_variable(provider)


def _arguments_for(route: Route) -> dict[str, Any]:
    """An SDK that is given no key would send the one in the environment, which is another host's."""
    sdk, (url, _, query) = environment.sdk_of(route.api), route.base_url.partition("?")
    arguments: dict[str, Any] = {"base_url": url, "default_query": dict(parse_qsl(query))}
    if route.key_env != ANTHROPIC_TOKEN or sdk != "ANTHROPIC":
        arguments["api_key"] = route.key or "none"
    if not route.sdk:
        arguments["default_headers"] = dict.fromkeys(extra_headers(sdk), import_module(sdk.lower()).Omit())
    if sdk == "OPENAI":
        arguments |= {"responses_api": route.api == "openai-responses", "strict_tools": False}
    return arguments
