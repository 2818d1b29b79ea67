"""Where a model's calls go: by the `models` section, or else by its name and the environment."""

import re
from collections import defaultdict
from collections.abc import Mapping

from whatifd.config.models import ApiName, ModelConfig
from whatifd.models import environment
from whatifd.models.names import endpoints, inspect_name
from whatifd.models.prices import Prices
from whatifd.models.route import Route

__all__ = ["Route", "Routes"]

# These know every model by its maker's prefix, OpenAI's too.
_MARKETPLACES = ("https://openrouter.ai", "https://ai-gateway.vercel.sh")


class Routes:
    """It remembers the routes that it has given, so that they can be shown and checked before spending."""

    def __init__(self, models: Mapping[str, ModelConfig]) -> None:
        self._models = models
        self._given: defaultdict[str, dict[Route, None]] = defaultdict(dict)
        self._found: dict[tuple[str, ApiName | None, str | None], Route | None] = {}
        self.prices = Prices(self.configured)

    def configured(self, name: str) -> ModelConfig | None:
        """The name's entry under `models`, with or without its provider, or else the one for `*`.

        An entry that gives only a price takes the rest from `*`.
        """
        key = self._key(name)
        own, general = self._models.get(key or "*"), self._models.get("*")
        if own and general and not own.is_routed:
            return general.model_copy(update={"price": own.price or general.price})
        return own

    def of(self, model: str, api: ApiName | None = None, *, recorded: str | None = None) -> Route | None:
        """`None` if there is no telling where it goes.

        Args:
            api: The one that the call was recorded on, or that the agent speaks.
            recorded: The model's name in that call, which shows how the user's gateway spells names.
        """
        if (asked := (model, api, recorded)) not in self._found:
            route = self._by_config(model, api) or _by_environment(model, api, recorded or "")
            if route:
                self._given[route.model][route] = None
            self._found[asked] = route
        return self._found[asked]

    def given(self, model: str) -> list[Route]:
        """The routes that `of` has given with this `Route.model`."""
        return list(self._given.get(model, ()))

    def for_inspect(self, model: str) -> Route | None:
        """The route of `provider/name`, such as the judge, where Inspect would not find the way itself."""
        provider, _, name = model.partition("/")
        if route := self._by_config(model, None, name):
            return route
        if (sdk := environment.provider_of(model).upper()) in ("OPENAI", "ANTHROPIC") and (
            environment.url_variable(sdk) != f"{sdk}_BASE_URL"  # Inspect reads only that one.
        ):
            return _at(model, name, "anthropic" if sdk == "ANTHROPIC" else "openai-chat")
        if not (provider == "openai" and "/" in name and environment.has_gateway("OPENAI")):
            return None
        has_own_cloud = environment.is_set_up(environment.provider_of(model))
        return None if has_own_cloud else _at(model, name, "openai-chat")

    def destination(self, model: str) -> str:
        """Where the calls of `provider/name` go through Inspect, in words that hold no credential."""
        if route := self.for_inspect(model):
            return str(route)
        provider, name = environment.provider_of(model), model.partition("/")[2]
        if provider not in ("openai", "anthropic"):
            return str(Route(model=model, name=name))
        route = _at(model, name, "anthropic" if provider == "anthropic" else "openai-chat")
        return route.described(route.base_url)  # Inspect chooses among the provider's APIs.

    def endpoints(self, model: str = "") -> object:
        """All that decides where this model's calls go, or any model's, for the store's keys."""
        entries = {model: self.configured(model)} if model else self._models
        routed = {name: (e.api, e.base_url) for name, e in entries.items() if e and e.is_routed}
        route = self.for_inspect(model) if model else None
        return endpoints(model), routed, route and (route.url, route.name)

    def _key(self, name: str) -> str | None:
        known = inspect_name(name) or name
        same = (key for key in self._models if inspect_name(key) == known)
        return next((key for key in (name, _bare(name), *same) if key in self._models), None)

    def _by_config(self, model: str, api: ApiName | None, name: str | None = None) -> Route | None:
        entry = self.configured(model)
        if not (entry and entry.is_routed):
            return None
        is_anthropics = api == "anthropic" if api else (inspect_name(model) or "").startswith("anthropic/")
        # Anthropic's SDK adds the version itself, so a URL that has one is meant for OpenAI's.
        if is_anthropics and not (entry.base_url or "").rstrip("/").endswith("/v1"):
            spoken: ApiName = "anthropic"
        else:
            spoken = _on_openai(api)
        name = _bare(model) if self._key(model) == _bare(model) else name or model
        return _at(model, name, entry.api or spoken, entry)


def _bare(model: str) -> str:
    """Without the prefix that picks one of the two SDKs."""
    return re.sub(r"^(openai|anthropic)/", "", model)


def _on_openai(api: ApiName | None) -> ApiName:
    return "openai-responses" if api == "openai-responses" else "openai-chat"


def _at(model: str, name: str, api: ApiName, entry: ModelConfig | None = None) -> Route:
    """An SDK's key goes only to the host that the SDK would send it to."""
    sdk = environment.sdk_of(api)
    url = (entry and entry.base_url) or environment.base_url(sdk)
    sdk = sdk if environment.is_same_host(url, environment.base_url(sdk)) else ""
    key_env = (entry and entry.key_env) or (sdk and environment.key_variable(sdk))
    return Route(
        model=model,
        name=name,
        api=api,
        base_url=url,
        key_env=key_env,
        sdk=sdk,
        url_env=environment.url_variable(sdk),
    )


def _by_environment(model: str, api: ApiName | None, recorded: str) -> Route | None:
    known = inspect_name(model)
    provider, name = environment.provider_of(known or ""), (known or "").partition("/")[2]
    if known and provider == "openai":
        if api == "anthropic" and model == recorded and environment.has_gateway("ANTHROPIC"):
            return _at(known, model, "anthropic")
        keeps_prefix = model == known and "/" not in name and _spells_openai(api, recorded)
        return _at(known, model if keeps_prefix else name, _on_openai(api))
    if not _goes_to_its_provider(model, provider, api, recorded):
        if api == "anthropic" and environment.has_gateway("ANTHROPIC"):
            return _at(model, model, "anthropic")
        if environment.has_gateway("OPENAI"):
            return _at(model, _bare(model) if "/" in provider else model, _on_openai(api))
        if not (api or known) and environment.has_gateway("ANTHROPIC"):
            return _at(model, model, "anthropic")
    if known and provider == "anthropic":
        return _at(known, name, "anthropic")
    return Route(model=known, name=name) if known else None


def _is_marketplace() -> bool:
    return any(environment.is_same_host(environment.base_url("OPENAI"), url) for url in _MARKETPLACES)


def _spells_openai(api: ApiName | None, recorded: str) -> bool:
    """Whether `openai/` is a part of the gateway's names, and not only Inspect's word for the provider."""
    was_sent = api is not None and recorded.startswith("openai/")
    return _is_marketplace() or (was_sent and environment.has_gateway("OPENAI"))


def _goes_to_its_provider(model: str, provider: str, api: ApiName | None, recorded: str) -> bool:
    """Whether a name passes by a gateway, if there is one."""
    if environment.needs_no_account(provider) or environment.is_set_up(provider, "_BASE_URL"):
        return True
    maker, slash, _ = recorded.partition("/")
    is_as_recorded = bool(slash) and (model.startswith(f"{maker}/") or _is_marketplace())
    if provider == "bedrock":  # A job may have AWS's variables for any other purpose.
        is_as_recorded = api is not None and (inspect_name(recorded) or "").startswith("bedrock/")
    is_gateways = is_as_recorded and api != "anthropic" and environment.has_key("OPENAI")
    return environment.is_set_up(provider) and not is_gateways
