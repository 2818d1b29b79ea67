"""Where a model's calls go."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from whatifd.config.models import ApiName, ModelConfig
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Json
from whatifd.models.names import inspect_name
from whatifd.models.wire import WireRequest

_BASE_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


@dataclass(frozen=True, kw_only=True)
class Route:
    """The way to one model.

    Attributes:
        model: The name that prices and messages go by. Inspect takes it too.
        name: The name that is sent.
        api: `None` for a provider that is reached through Inspect.
    """

    model: str
    name: str
    api: ApiName | None = None
    base_url: str = ""
    key_env: str = ""

    def request(self, body: Json, headers: Mapping[str, str] | None = None) -> WireRequest:
        """The body with this model's name, for this endpoint and with its key."""
        assert self.api
        key = os.environ.get(self.key_env, "")
        own = {"authorization": f"Bearer {key}"}
        if self.api == "anthropic":
            own = {"x-api-key": key, "anthropic-version": "2023-06-01"}
        return WireRequest(
            api=self.api,
            url=self.base_url.rstrip("/") + APIS[self.api].path,
            model=self.model,
            body=body | {"model": self.name},
            headers={**own, **(headers or {})},
        )


class Routes:
    def __init__(self, models: Mapping[str, ModelConfig]) -> None:
        self._models = models

    def of(self, model: str, api: ApiName | None = None) -> Route | None:
        """`api` is the one that the call was recorded on, or that the agent speaks. `None` if unknown."""
        if not (known := inspect_name(model)):
            return None
        provider, _, name = known.partition("/")
        if provider not in _BASE_URLS:
            return Route(model=known, name=name)
        spoken: ApiName = "openai-responses" if api == "openai-responses" else "openai-chat"
        return Route(
            model=known,
            name=name,
            api="anthropic" if provider == "anthropic" else spoken,
            base_url=os.environ.get(f"{provider.upper()}_BASE_URL") or _BASE_URLS[provider],
            key_env=f"{provider.upper()}_API_KEY",
        )
