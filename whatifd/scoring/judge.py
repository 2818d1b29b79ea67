"""The configured judge model, as the built-in scorer and a `score_fn` use it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from whatifd.base.faults import Fault
from whatifd.config.scorer import Rating, ScorerConfig
from whatifd.contract import ScoreCase
from whatifd.models.call import Reply, Request
from whatifd.models.endings import CUT, REFUSED, TOO_LONG, without_thinking
from whatifd.scoring.prompt import judge_messages, read_grade
from whatifd.scoring.values import UnscoredError, to_grade, unscored
from whatifd.traces.messages import as_text, text_of
from whatifd.traces.trace import Message

Ask = Callable[[Request], Awaitable[Reply | Fault]]

_AS_THE_JUDGES = {
    "model_timeout": "score_timeout",
    "model_error": "judge_error",
    REFUSED.code: "judge_error",
    TOO_LONG.code: "judge_error",
    CUT.code: "judge_reply_cut",
}
_TRIES_FOR_A_READABLE_GRADE = 2


class Rated(float):
    """A score on the configured range, with the judge's `reasoning`."""

    reasoning: str = ""


class Judge:
    """The second argument of a `score_fn`. A failed call raises, and is kept as `failure`."""

    def __init__(self, config: ScorerConfig, rating: Rating, ask: Ask) -> None:
        self.model, self._settings = config.judge_model, config.judge_settings
        self._rating, self._ask = rating, ask
        self.failure: Fault | None = None

    async def grade(self, case: ScoreCase) -> Rated:
        """Apply the configured rubric to `case.replayed_output`."""
        messages = judge_messages(self._rating, case)
        for _ in range(_TRIES_FOR_A_READABLE_GRADE):
            reply = text_of(await self._reply(messages, []))
            found = read_grade(reply, shown=text_of(messages[-1])) or {}
            grade = to_grade(found.get("score"), self._rating.range)
            if "" in grade.values:
                low, high = self._rating.range
                rated = Rated(low + grade.values[""] * (high - low))
                rated.reasoning = as_text(found.get("reasoning", ""))
                return rated
            if grade.fault and grade.fault.code == "score_out_of_range":  # Likely the rubric's own scale.
                raise self._failed(grade.fault)
        raise self._failed(unscored("judge_reply_unreadable", "the reply held no single grade", reply))

    async def generate(self, prompt: str) -> str:
        """Ask the configured model, and return its text without its thinking."""
        return text_of(await self.chat([{"role": "user", "content": prompt}]))

    async def chat(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> Message:
        """The same for OpenAI-shaped messages."""
        reply = await self._reply(messages, tools or [])
        if not (text_of(reply).strip() or reply.get("tool_calls")):
            raise self._failed(unscored("judge_reply_unreadable", "the reply was empty"))
        return reply

    async def _reply(self, messages: list[Message], tools: list[dict[str, Any]]) -> Message:
        reply = await self._ask(
            Request(model=self.model, messages=messages, tools=tools, settings=self._settings)
        )
        if isinstance(reply, Fault):
            raise self._failed(reply)
        if (answer := without_thinking(text_of(reply.message))) is None:
            raise self._failed(CUT)
        return reply.message | {"content": answer}

    def _failed(self, fault: Fault) -> UnscoredError:
        if fault.code == CUT.code:
            fault = replace(fault, summary=f"cut off at scorer.max_tokens ({self._settings['max_tokens']})")
        self.failure = replace(fault, kind="unknown", code=_AS_THE_JUDGES.get(fault.code, fault.code))
        return UnscoredError(self.failure)
