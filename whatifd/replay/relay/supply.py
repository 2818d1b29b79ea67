"""Giving an agent that knows nothing of whatifd the recorded history and the change."""

from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.errors import RunStoppedError
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Api, Json, named_part
from whatifd.models.apis.writing import items_for, tools_for
from whatifd.models.routes import Routes
from whatifd.models.wire import WireRequest
from whatifd.replay.case import AMOUNTS, Case
from whatifd.replay.cases import system_texts
from whatifd.replay.relay.roles import Roles, role_among
from whatifd.replay.relay.seen import seen, with_model
from whatifd.replay.relay.steering import hand_offs, steers
from whatifd.replay.variant import Variant
from whatifd.traces.messages import as_text

_NO_MAIN_CALL = Fault(
    kind="unknown",
    code="main_call_not_found",
    summary="no model call had the recorded prompt or gave the answer, so none got the history",
)
_TWO_MAIN_CALLS = replace(
    _NO_MAIN_CALL, summary="no prompt is recorded, and the change could be for either of two model calls"
)
_SHORTEST_DRAFT = 30


class Supply:
    """For one replay. The agent keeps its own prompt, model and settings wherever the config names none.

    Attributes:
        applied: The keys of `change` that went into a request.
        own_values: What the agent itself had for the keys that this variant or another sets.
    """

    def __init__(
        self, case: Case, variant: Variant, roles: Roles, routes: Routes, known: dict[str, bool] | None = None
    ) -> None:
        """`known` has the role of each prompt, from a first attempt at this replay."""
        self.applied: set[str] = set()
        self.own_values: dict[str, str] = {}
        self._known, self._gave_history = known, False
        self._case, self._edits, self._roles, self._routes = case, variant.edits, roles, routes
        edits, original = variant.edits, variant.original
        own_prompt = edits.system_prompt is not None
        self._prompt = variant.settings(case).system_prompt if own_prompt else original.system_prompt
        self._model = edits.model or original.model
        self._overrides = {**original.overrides, **edits.overrides}
        self._keys = {
            "system_prompt",
            AMOUNTS,
            "model",
            "tools",
            *original.varied,
            *(f"overrides.{key}" for key in self._overrides),
        }
        self._recorded = "\n\n".join(system_texts(case)) or original.system_prompt or ""
        self._replies: dict[str, str] = {}
        self._taken: dict[str, bool] = {}
        self._handing_off: set[str] = set()
        self._given_to_main = ""

    @property
    def is_needed(self) -> bool:
        given = (self._case.input.history, self._model, self._overrides, self._edits.keys)
        return any(given) or self._prompt is not None or self._edits.tools is not None

    @property
    def gap(self) -> Fault | None:
        """Once the replay has ended. Without the history, both arms would answer another question."""
        if not self._recorded and self.applied and self._follows_a_draft():
            return _TWO_MAIN_CALLS
        is_stopped_early = all(self._roles.is_minor(prompt, self._recorded) for prompt in self._taken)
        return (
            None if self._gave_history or not self._case.input.history or is_stopped_early else _NO_MAIN_CALL
        )

    def is_main(self, api: Api, body: Json) -> bool:
        prompt = api.instructions(body)
        if prompt not in self._taken:
            known, self._replies[prompt] = self._known, ""
            self._taken[prompt] = (
                role_among(prompt, known) if known else self._roles.guess(prompt, self._recorded)
            )
        if hand_offs(body):
            self._handing_off.add(prompt)
        return self._taken[prompt]

    def leads_the_conversation(self, api: Api, body: Json) -> bool:
        """Whether a call that is not the main one sees the history too: it hands off, or has its tools."""
        recorded = {call.name for call in self._case.known_calls}
        has_tools = not recorded.isdisjoint(api.tool_names(body))
        return self._has_message(api, body) and bool(hand_offs(body) or has_tools)

    def with_history(self, api: Api, body: Json) -> Json:
        """The history goes before the user's message, and so after any examples."""
        history, items = self._case.input.history, api.items(body)
        self._gave_history = True
        if not history or body.get("previous_response_id"):
            return body
        said = {n: text for n, item in enumerate(items) if (text := api.user_text(item))}
        message = self._case.input.user_message.strip()
        holding = [n for n in said if message in said[n]]
        same = [n for n in holding if message == said[n].strip()]  # An example may hold a short message.
        place = [*same, *holding, max(said, default=len(items))][0]
        return api.with_items(body, [*items[:place], *items_for(api.name, history), *items[place:]])

    def with_change(self, request: WireRequest) -> WireRequest:
        assert request.api
        api, edits = APIS[request.api], self._edits
        self._given_to_main += " ".join(
            [api.instructions(request.body), *map(api.user_text, api.items(request.body))]
        )
        if not self.own_values:
            own_request = seen(api, request)
            self.own_values = {key: own_request.value(key) for key in self._keys}
        body = self._with_prompt(api, request.body)
        body = {key: value for key, value in (body | self._overrides).items() if not self._is_unset(key)}
        self.applied |= {key for key in edits.keys if key != "system_prompt" or not edits.prompt_edits}
        if edits.tools is not None:
            own = body.get("tools") or ()
            kept = [t for t in own if steers(named_part(t).get("name", ""), body, self._case.known_calls)]
            body = body | {"tools": [*tools_for(api.name, edits.tools), *kept]}
            self.applied.add("tools")
        return self._with_model(replace(request, body=body))

    def note_reply(self, api: Api, asked: Json, reply: Json) -> None:
        message = api.message(reply)
        arguments = (as_text(call["function"]["arguments"]) for call in message.get("tool_calls", ()))
        self._replies[api.instructions(asked)] += " ".join(["", message["content"], *arguments])

    def corrected_roles(self, answer: str) -> dict[str, bool] | None:
        """Once the replay has ended, the role of each prompt, if a wrong guess made a difference."""
        roles = self._roles.learn(self._replies, self._recorded, answer, handing_off=self._handing_off)
        return roles if roles != self._taken and self.is_needed else None

    def _follows_a_draft(self) -> bool:
        """Whether the call taken for the main one was handed another's prose, which it may only polish."""
        others = (reply.strip() for prompt, reply in self._replies.items() if not self._taken[prompt])
        return any(len(reply) >= _SHORTEST_DRAFT and reply in self._given_to_main for reply in others)

    def _with_prompt(self, api: Api, body: Json) -> Json:
        if self._prompt is not None and not api.system_texts(body):
            body = api.with_first_system_text(body, self._prompt)

        def rewritten(position: int, text: str) -> str:
            text, matched = self._edits.edited(text if position or self._prompt is None else self._prompt)
            self.applied.update(f"prompt_edits[{n}]" for n in matched)
            self.applied.update(["system_prompt"] if matched else [])
            return text

        return api.with_system_texts(body, rewritten)

    def _with_model(self, request: WireRequest) -> WireRequest:
        if not self._model:
            return request
        route = self._routes.of(self._model, request.api, recorded=request.model)
        if route and route.api != request.api:
            raise RunStoppedError(
                "model_unavailable",
                f"The agent speaks the {request.api} API, and {self._model} does not.",
                f"Name a gateway that serves it on that API.\nmodels:\n  {self._model}: "
                f"{{api: {request.api}, base_url: <url>}}",
            )
        return with_model(replace(request, model=self._model), route.name if route else self._model)

    def _is_unset(self, key: str) -> bool:
        return key in self._overrides and self._overrides[key] is None

    def _has_message(self, api: Api, body: Json) -> bool:
        message = self._case.input.user_message.strip()
        return any(message in api.user_text(item) for item in api.items(body))
