"""Which provider a first config judges with, and which variables its models need."""

import os
from collections import Counter
from dataclasses import dataclass

from whatifd.models import environment
from whatifd.models.routes import Route, Routes
from whatifd.traces.trace import Trace

SMALL_MODELS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5-mini", "google": "gemini-2.5-flash"}


@dataclass(frozen=True)
class Judge:
    """`is_the_agents` where the recorded model is the only one that its endpoint is known to serve."""

    provider: str
    name: str
    is_the_agents: bool = False

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.name}"


def recorded_routes(traces: list[Trace]) -> dict[str, Route | None]:
    """By recorded name, the most frequent first. The name is empty for traces that have none."""
    routes, names = Routes({}), Counter(trace.model or "" for trace in traces)
    apis = {trace.model: trace.model_api for trace in traces}
    return {n: routes.of(n, apis[n], recorded=n) if n else None for n, _ in names.most_common()}


def provider_of(route: Route) -> str:
    """As Inspect names it. A gateway goes by the SDK that speaks to it."""
    return route.sdk.lower() or route.model.partition("/")[0]


def has_key(provider: str) -> bool:
    if provider in ("openai", "anthropic"):
        return environment.has_key(provider.upper())
    return environment.needs_no_account(provider) or environment.is_set_up(provider)


def choose_judge(recorded: dict[str, Route | None]) -> Judge:
    """That of the traces' provider, unless only another has a key."""
    own = [_judge_beside(name, route) for name, route in recorded.items() if name]
    others = [Judge(provider, name) for provider, name in SMALL_MODELS.items()]
    reachable = [_judge_beside(name, route) for name, route in recorded.items() if is_reachable(route)]
    keyed = (judge for judge in (*reachable, *others) if has_key(judge.provider))
    return next(keyed, (*own, *others)[0])


def is_reachable(route: Route | None) -> bool:
    """False for a name that only a gateway could know, while none is set."""
    return route is not None and (bool(route.api) or environment.is_inspects(route.model))


def _judge_beside(name: str, route: Route | None) -> Judge:
    if not (route and is_reachable(route)):
        return Judge("openai", name, is_the_agents=True)
    provider = provider_of(route)
    if provider == "anthropic" and not route.name.startswith("claude"):
        return Judge(provider, route.name, is_the_agents=True)
    if provider not in SMALL_MODELS or (provider == "openai" and environment.has_gateway("OPENAI")):
        return Judge(provider, route.name, is_the_agents=True)
    return Judge(provider, SMALL_MODELS[provider])


def variables_of(provider: str) -> list[str]:
    """The key's variable, and the base URL's if that is set."""
    prefix = provider.upper().replace("-", "_")
    if provider == "bedrock":
        return ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]
    key = [] if environment.needs_no_account(provider) else [environment.key_variable(prefix)]
    return key + [name for name in [environment.url_variable(prefix)] if os.environ.get(name)]
