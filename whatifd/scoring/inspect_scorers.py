"""Runs an Inspect scorer on a case, outside `eval()`. Importing this loads Inspect."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from typing import Any

from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelName,
    ModelOutput,
    get_model,
    modelapi,
)
from inspect_ai.model._model import init_active_model  # Nothing public sets the default model.
from inspect_ai.scorer import Target
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolChoice, ToolInfo

from whatifd.base.usercode import describe
from whatifd.contract import ReplayOutput, ScoreCase
from whatifd.errors import ConfigError
from whatifd.models.chat import assistant_message, from_inspect, to_inspect
from whatifd.scoring.judge import Judge
from whatifd.scoring.reads import unwatched
from whatifd.traces.messages import as_text, text_of, tool_calls_of, tool_definition

_judge: ContextVar[Judge] = ContextVar("judge")


@modelapi(name="whatifd")
class _ConfiguredJudge(ModelAPI):
    """What `get_model()` gives a scorer, so that its calls are retried, counted and budgeted like ours."""

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        definitions = [tool_definition(tool.model_dump(exclude_none=True)) for tool in tools]
        reply = await _judge.get().chat([from_inspect(message) for message in input], definitions)
        message = assistant_message(text_of(reply), tool_calls_of([reply]), count())
        return ModelOutput(model=self.model_name, choices=[ChatCompletionChoice(message=message)])


def as_score_fn(
    found: Any, arguments: dict[str, Any], *, is_made: bool, key: str
) -> Callable[[ScoreCase, Judge], Awaitable[Any]]:
    """From an `@scorer` factory, or a scorer that one made."""
    model = get_model(
        "whatifd/judge", config=GenerateConfig(max_retries=0, max_connections=4096), memoize=False
    )
    scorer = found
    if not is_made:
        try:
            scorer = found(**arguments)
        except TypeError as error:
            raise ConfigError(f"{key}: the scorer refused its arguments: {error}. Set score_args.") from None
        except Exception as error:
            raise ConfigError(
                f"{key}: making the scorer raised {describe(error)}. Check score_args."
            ) from None
    elif arguments:
        raise ConfigError(f"{key}: this scorer is already made, so score_args has no effect. Remove it.")

    async def score(case: ScoreCase, judge: Judge) -> Any:
        _judge.set(judge)
        init_active_model(model, GenerateConfig())
        target = case.metadata.get("expected", case.original_output.text)
        return await scorer(_state(case), Target(as_text(target)))

    score.asks_judge = "model" in inspect.signature(found).parameters  # type: ignore[attr-defined]
    return score


class _WatchedState(TaskState):
    """Reads from `source` whatever the scorer reads from this state, so that those reads are seen."""

    source = ReplayOutput()

    def __getattribute__(self, name: str) -> Any:
        for part in {"output": ["text"], "messages": ["text", "tool_spans"]}.get(name, ()):
            getattr(self.source, part)
        if name == "user_prompt":  # Inspect finds it by way of `messages`.
            return next(m for m in reversed(super().__getattribute__("messages")) if m.role == "user")
        return super().__getattribute__(name)


def _state(case: ScoreCase) -> TaskState:
    output = unwatched(case.replayed_output)
    messages = [*case.input.history, {"role": "user", "content": case.input.user_message}]
    messages += case.metadata.get("steps_so_far", ())
    for span in output.tool_spans:
        messages += [
            {"role": "assistant", "tool_calls": [{"function": {"name": span.name, "arguments": span.args}}]},
            {"role": "tool", "content": span.output, "is_error": span.error},
        ]
    messages.append({"role": "assistant", "content": output.text})
    state = _WatchedState(
        model=ModelName("whatifd/replay"),
        sample_id=case.trace_id,
        epoch=1,
        input=case.input.user_message,
        messages=to_inspect(replace(case, replayed_output=output).transcript if output.turns else messages),
        output=ModelOutput.from_content("replay", output.text),
        metadata=case.metadata,
    )
    state.source = case.replayed_output
    return state
