"""Putting back, into an agent's later requests, the tool calls that the relay answered without it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Api, Json
from whatifd.traces.messages import SYSTEM_ROLES, text_of


@dataclass(frozen=True, kw_only=True)
class Round:
    """One request of the agent, and what led to the reply that it got.

    Attributes:
        asked: The outline of the request's items, as the agent sent them.
        hidden: The calls and results that came before the reply.
        served: The reply's own calls that the relay answered, where it left others to the agent.
    """

    api: Api
    asked: list[tuple[str, str]]
    had_history: bool
    hidden: list[Json]
    reply: Json
    served: Sequence[ToolSpan]

    def is_continued_by(self, api: Api, request: Json, outlined: list[tuple[str, str]]) -> bool:
        """Whether the request, which has that outline, has the same start and then this reply."""
        length = len(self.asked)
        if api is not self.api or len(outlined) <= length or outlined[:length] != self.asked:
            return False
        message, rest = api.message(self.reply), json.dumps(_spoken(api, request)[length:])
        marks = [call["id"] for call in message.get("tool_calls", ())] or [text_of(message).strip()[:80]]
        return any(json.dumps(mark)[1:-1] in rest for mark in marks)

    def restored(self, items: list[Json]) -> list[Json]:
        spoken = [n for n, item in enumerate(items) if item.get("role") not in SYSTEM_ROLES]
        api, start = self.api, spoken[len(self.asked)]
        before, after = items[:start], items[start:]
        answers = next((n for n, item in enumerate(after) if api.answers(item)), None)
        if self.served and answers is not None:
            after = [*api.echo(self.reply), *api.results(self.reply, self.served), *after[answers:]]
        return api.joined([*before, *self.hidden, *after])


def with_hidden(api: Api, request: Json, earlier: Sequence[Round]) -> Json:
    """`earlier` has the rounds that the request continues."""
    items = api.items(request)
    for each in sorted(earlier, key=lambda each: -len(each.asked)):
        items = each.restored(items)
    return api.with_items(request, items) if any(each.hidden or each.served for each in earlier) else request


def outline(api: Api, request: Json) -> list[tuple[str, str]]:
    """Without the system messages, which a hand-off replaces, and the marks that an agent may move."""
    return [(item.get("role") or item.get("type", ""), api.user_text(item)) for item in _spoken(api, request)]


def _spoken(api: Api, request: Json) -> list[Json]:
    return [item for item in api.items(request) if item.get("role") not in SYSTEM_ROLES]
