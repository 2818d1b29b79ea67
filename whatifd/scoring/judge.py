"""The configured judge model, as the built-in scorer and a `score_fn` use it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from whatifd.config.scorer import Rating
from whatifd.contract import ScoreCase
from whatifd.models.call import Reply, Request
from whatifd.scoring.prompt import judge_messages, read_grade
from whatifd.scoring.values import UnscoredError, to_grade, unscored
from whatifd.types.case import Fault
from whatifd.types.messages import as_text, text_of
from whatifd.types.trace import Message

Ask = Callable[[Request], Awaitable[Reply | Fault]]

_SETTINGS = {"max_tokens": 4096}  # Room for a model that thinks first, and short of where Inspect streams.
_TRIES_FOR_A_READABLE_GRADE = 2


class Rated(float):
    """A score on the configured range, with the judge's `reasoning`."""

    reasoning: str = ""


class Judge:
    """The second argument of a `score_fn`. A failed call raises, which leaves the output unscored."""

    def __init__(self, model: str, rating: Rating, ask: Ask) -> None:
        self.model, self._rating, self._ask = model, rating, ask

    async def grade(self, case: ScoreCase) -> Rated:
        """Apply the configured rubric to `case.replayed_output`."""
        messages = judge_messages(self._rating, case)
        for _ in range(_TRIES_FOR_A_READABLE_GRADE):
            reply = text_of(await self.chat(messages))
            found = read_grade(reply, shown=text_of(messages[-1])) or {}
            grade = to_grade(found.get("score"), self._rating.range)
            if "" in grade.values:
                low, high = self._rating.range
                rated = Rated(low + grade.values[""] * (high - low))
                rated.reasoning = as_text(found.get("reasoning", ""))
                return rated
            if grade.fault and grade.fault.code == "score_out_of_range":  # Likely the rubric's own scale.
                raise UnscoredError(grade.fault)
        raise UnscoredError(unscored("judge_reply_unreadable", "the reply held no single grade", reply))

    async def generate(self, prompt: str) -> str:
        """Ask the configured model, and return its text."""
        return text_of(await self.chat([{"role": "user", "content": prompt}]))

    async def chat(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> Message:
        """The same for OpenAI-shaped messages."""
        reply = await self._ask(
            Request(model=self.model, messages=messages, tools=tools or [], settings=_SETTINGS)
        )
        if isinstance(reply, Fault):
            code = {"model_timeout": "score_timeout", "model_error": "judge_error"}.get(
                reply.code, reply.code
            )
            raise UnscoredError(replace(reply, kind="unknown", code=code))
        return reply.message
