"""The request that the builtin runner sends for a case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from whatifd.errors import ConfigError
from whatifd.models.apis.api import Json
from whatifd.models.call import Request
from whatifd.models.route import Route
from whatifd.models.routes import Routes
from whatifd.models.wire import WireRequest
from whatifd.replay.case import Case
from whatifd.replay.cases import steady_prompt, system_texts
from whatifd.replay.destination import Destination
from whatifd.replay.equivalents import reasons_by_default
from whatifd.replay.overrides import override_problem
from whatifd.replay.parameters import SAMPLING, Settings, settings_for
from whatifd.replay.schemas import PlainSchema
from whatifd.replay.sent_messages import EARLIER_THINKING, conversation_to_send
from whatifd.replay.sent_tools import tools_to_send
from whatifd.replay.variant import UnreplayableError, Variant

_HOW_TO_ROUTE = "set OPENAI_BASE_URL to its gateway, add it under models, or"
# These cannot do without a limit, or would apply a low one of their own.
_NEED_A_LIMIT = ("anthropic", "azureai", "bedrock", "hf", "together", "vllm")
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls", "function_call")
_CONVERSATION = ("messages", "input", "system", "instructions")
_LIMIT, _LIMIT_WITH_THINKING = 4096, 32_000
_BOOKKEEPING = {
    *("anthropic_version", "betas", "billing_policy", "cache_control", "diagnostics", "include", "user"),
    *("inference_geo", "logprobs", "metadata", "prediction", "prompt_cache_key", "prompt_cache_options"),
    *("prompt_cache_retention", "reasoning.summary", "reasoning.generate_summary", "safety_identifier"),
    *("seed", "service_tier", "speed", "storage_routing", "store", "top_logprobs", "n", EARLIER_THINKING),
}
_TUNING = {*SAMPLING, "frequency_penalty", "presence_penalty"}


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A request in the words of its route's API, or else in OpenAI's messages and Inspect's settings.

    Attributes:
        unsent: What the recorded request has and this one lacks, by name and without trace content.
        refused: The overrides that it lacks.
        is_verbatim: It is made of the recording's own words, so any cache marks are in it.
        later: The bodies of the turn's further calls, without their conversation. The last one stays.
    """

    route: Route
    body: Json
    unsent: list[str]
    refused: list[str]
    is_verbatim: bool
    later: Sequence[Json] = ()

    def next_step(self) -> "Planned":
        """The same conversation, with the settings and tools of the recording's next call."""
        if not self.later:
            return self
        conversation = {key: self.body[key] for key in _CONVERSATION if key in self.body}
        return replace(self, body=conversation | self.later[0], later=self.later[1:])

    def for_inspect(self) -> Request:
        settings = dict(self.body)
        messages, tools = settings.pop("messages"), settings.pop("tools")
        return Request(model=self.route.model, messages=messages, tools=tools, settings=settings)

    def on_the_wire(self) -> WireRequest:
        body = dict(self.body)
        version, betas = body.pop("anthropic_version", ""), body.pop("betas", ())
        headers = {"anthropic-beta": ",".join(betas)} if betas else {}
        # Bedrock's and Vertex's versions are words. The default is the one that still takes a temperature.
        headers |= {"anthropic-version": version} if str(version)[:1].isdigit() else {}
        return self.route.request(body, headers)


def could_change_the_answer(unsent: Iterable[str], *, on_a_new_model: bool = False) -> bool:
    """A new model that has no temperature would have none in production either."""
    return any(name not in _BOOKKEEPING and not (on_a_new_model and name in _TUNING) for name in unsent)


def request_for(case: Case, variant: Variant, routes: Routes) -> Planned:
    """Raises `UnreplayableError` for a case that lacks something, or has something that cannot be sent."""
    to, edits = _destination(case, variant, routes), variant.edits
    if (
        "prompt" in case.trace.model_parameters
        and "system_prompt" in edits.keys
        and not _has_instructions(case)
    ):
        raise UnreplayableError("its prompt is kept by the provider; name a version under overrides.prompt")
    conversation, lost = conversation_to_send(case, variant, to)
    first, *later = (_all_but_the_conversation(step, variant, to) for step in (case, *case.later_steps))
    lost += [name for name in case.trace.unknown_settings if name not in variant.original.overrides]
    if any(step.trace.model != case.trace.model for step in case.later_steps) and not to.is_new_model:
        lost.append("a later call's own model")
    if any(steady_prompt(step) != steady_prompt(case) for step in case.later_steps):
        lost.append("a later call's own prompt")
    return Planned(
        route=to.route,
        body=conversation | first.sent,
        later=[step.sent for step in later],
        unsent=list(dict.fromkeys([*(name for step in (first, *later) for name in step.unsent), *lost])),
        refused=first.refused,
        is_verbatim=any(request.items and request.api == to.api for request in case.trace.model_requests),
    )


def _all_but_the_conversation(case: Case, variant: Variant, to: Destination) -> Settings:
    edits = variant.edits
    tools, lost = tools_to_send(case, variant, to)
    settings = settings_for(
        to, case.trace.model_parameters, {**variant.original.overrides, **edits.overrides}
    )
    sent = settings.sent
    for name in () if any(tools.values()) else _NEED_TOOLS:
        is_set = edits.overrides.get(name) is not None
        settings.refused += [name] if is_set else []
        if is_set or edits.tools is not None or to.is_translated or not to.is_logged:
            sent.pop(name, None)
    if not to.api and "response_schema" in sent:
        plain = PlainSchema(sent["response_schema"]["json_schema"])
        sent["response_schema"] = sent["response_schema"] | {"json_schema": plain.schema}
        lost += [] if plain.is_exact else ["part of the answer's schema"]
    if (to.api or to.route.model.partition("/")[0]) in _NEED_A_LIMIT and "max_tokens" not in sent:
        thinks = reasons_by_default(to.route.name) or sent.keys() & {"thinking", "reasoning_tokens"}
        sent["max_tokens"] = _LIMIT_WITH_THINKING if thinks else _LIMIT
    return Settings(tools | sent, settings.unsent + lost, settings.refused)


def _has_instructions(case: Case) -> bool:
    """Of its own. A tracer may take them from the reply, which repeats a stored prompt's."""
    return any(request.is_logged for request in case.trace.model_requests) and bool(system_texts(case))


def _destination(case: Case, variant: Variant, routes: Routes) -> Destination:
    trace, original = case.trace, variant.original

    def route_of(model: str | None, key: str = "") -> Route | None:
        route = routes.of(model, trace.model_api, recorded=trace.model) if model else None
        if model and key and not route:
            raise ConfigError(
                f"{key}.model: the provider of {model!r} is unknown. To reach it, {_HOW_TO_ROUTE} write "
                "provider/model."
            )
        return route

    before = route_of(original.model, "control") or route_of(trace.model)
    before = before or route_of(original.spare_model, "target")
    if not (route := route_of(variant.edits.model, "change") or before):
        if not trace.model:
            raise UnreplayableError("it names no model; set target.model to provider/model")
        raise UnreplayableError(
            f"the provider of {trace.model} is unknown; {_HOW_TO_ROUTE} set target.model to provider/model"
        )
    return Destination(
        route=route,
        origin=trace.model_api or (before or route).api,
        is_new_model=(variant.edits.model or original.model or trace.model) != trace.model,
        is_certain=trace.model_api is not None,
        is_logged=any(request.is_logged for request in trace.model_requests),
    )


def check_builtin_settings(variant: Variant) -> None:
    """Refuse overrides that no API would take. Under `control`, any name may be left out with a null."""
    problems = [
        f"{key}.overrides.{name}: {problem}"
        for key, overrides in (("change", variant.edits.overrides), ("control", variant.original.overrides))
        for name, value in overrides.items()
        if (key == "change" or value is not None) and (problem := override_problem(name, value))
    ]
    if problems:
        raise ConfigError("\n".join(problems))
