"""Giving an agent that knows nothing of whatifd the recorded history and the change."""

from dataclasses import replace

from whatifd.errors import RunStoppedError
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Api, Json
from whatifd.models.apis.writing import items_for, tools_for
from whatifd.models.routes import Routes
from whatifd.models.wire import WireRequest
from whatifd.replay.case import Case
from whatifd.replay.cases import system_texts
from whatifd.replay.relay.roles import Roles
from whatifd.replay.relay.steering import hand_offs, steers
from whatifd.replay.variant import Variant
from whatifd.traces.messages import as_text


class Supply:
    """For one replay. The agent keeps its own prompt, model and settings wherever the config names none.

    Attributes:
        applied: The keys of `change` that went into a request.
        met_main_call: Whether a request was taken for the one that the trace recorded.
    """

    def __init__(self, case: Case, variant: Variant, roles: Roles, routes: Routes) -> None:
        self.applied: set[str] = set()
        self._case, self._edits, self._roles, self._routes = case, variant.edits, roles, routes
        edits, original = variant.edits, variant.original
        own_prompt = edits.system_prompt is not None
        self._prompt = variant.settings(case).system_prompt if own_prompt else original.system_prompt
        self._model = edits.model or original.model
        self._overrides = {**original.overrides, **edits.overrides}
        self._recorded = "\n\n".join(system_texts(case)) or original.system_prompt or ""
        self._replies: dict[str, str] = {}
        self._taken_for_main: set[str] = set()

    @property
    def is_needed(self) -> bool:
        given = (self._case.input.history, self._model, self._overrides, self._edits.keys)
        return any(given) or self._prompt is not None or self._edits.tools is not None

    @property
    def met_main_call(self) -> bool:
        return bool(self._taken_for_main)

    def is_main(self, api: Api, body: Json) -> bool:
        prompt = _prompt_of(api, body)
        self._replies.setdefault(prompt, "")
        if is_main := self._roles.is_main(prompt, self._recorded):
            self._taken_for_main.add(prompt)
        return is_main

    def leads_the_conversation(self, api: Api, body: Json) -> bool:
        """Whether a call that is not the main one sees the history too: it hands off, or has its tools."""
        recorded = {call.name for call in self._case.recorded_calls}
        has_tools = not recorded.isdisjoint(api.tool_names(body))
        return self._has_message(api, body) and bool(hand_offs(body) or has_tools)

    def with_history(self, api: Api, body: Json) -> Json:
        """The history goes before the user's message, and so after any examples."""
        history, items = self._case.input.history, api.items(body)
        if not history or body.get("previous_response_id"):
            return body
        said = {n: text for n, item in enumerate(items) if (text := api.user_text(item))}
        message = self._case.input.user_message.strip()
        place = next((n for n in said if message in said[n]), max(said, default=len(items)))
        return api.with_items(body, [*items[:place], *items_for(api.name, history), *items[place:]])

    def with_change(self, request: WireRequest) -> WireRequest:
        assert request.api
        api, edits = APIS[request.api], self._edits
        body = self._with_prompt(api, request.body)
        body = {key: value for key, value in (body | self._overrides).items() if not self._is_unset(key)}
        self.applied |= {key for key in edits.keys if key != "system_prompt" or not edits.prompt_edits}
        if edits.tools is not None:
            own = body.get("tools") or ()
            kept = [
                t
                for t in own
                if steers(t.get("function", t).get("name", ""), body, self._case.recorded_calls)
            ]
            body = body | {"tools": [*tools_for(api.name, edits.tools), *kept]}
            self.applied.add("tools")
        return self._with_model(replace(request, body=body))

    def note_reply(self, api: Api, asked: Json, reply: Json) -> None:
        message = api.message(reply)
        arguments = (as_text(call["function"]["arguments"]) for call in message.get("tool_calls", ()))
        self._replies[_prompt_of(api, asked)] += " ".join(["", message["content"], *arguments])

    def guessed_wrong(self, answer: str) -> bool:
        """Call this once the replay has ended."""
        return (
            self._roles.learn(self._replies, self._recorded, answer) != self._taken_for_main
            and self.is_needed
        )

    def _with_prompt(self, api: Api, body: Json) -> Json:
        if self._prompt is not None and not api.system_texts(body):
            body = api.with_first_system_text(body, self._prompt)

        def rewritten(position: int, text: str) -> str:
            text, matched = self._edits.edited(text if position or self._prompt is None else self._prompt)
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
        name = route.name if route else self._model
        return replace(request, model=self._model, body=request.body | {"model": name})

    def _is_unset(self, key: str) -> bool:
        return key in self._overrides and self._overrides[key] is None

    def _has_message(self, api: Api, body: Json) -> bool:
        message = self._case.input.user_message.strip()
        return any(message in api.user_text(item) for item in api.items(body))


def _prompt_of(api: Api, body: Json) -> str:
    return "\n\n".join(api.system_texts(body))
