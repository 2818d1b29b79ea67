"""Rates one output of one case on each configured metric."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Protocol

from whatifd.base.usercode import OUT_OF_CREDIT, load_object, out_of_credit
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayOutput, ScoreCase, ToolSpan, Turn
from whatifd.replay.case import Case
from whatifd.replay.transcript import text_asked, whole_output
from whatifd.scoring.checks import check_function, schema_of
from whatifd.scoring.functions import FunctionHost, adapt, takes_judge
from whatifd.scoring.judge import Ask, Judge
from whatifd.scoring.prompt import POLICY_KEY, rubric_of, sees_original
from whatifd.scoring.reads import watched
from whatifd.scoring.values import Grade, UnscoredError, to_grade
from whatifd.traces.messages import parse_structure


def uses_rubric(metric: MetricConfig) -> bool:
    return not (metric.score_fn or metric.check)


def rating_definition(metric: MetricConfig) -> object:
    """All in a metric's config that bears on a score, apart from the policy."""
    if metric.check:
        return metric.check.model_dump(exclude={"json_schema_file"}), schema_of(metric.check)
    return metric.score_fn, metric.score_args, rubric_of(metric), sees_original(metric), metric.range


def score_case(
    metric: MetricConfig,
    case: Case,
    output: ReplayOutput,
    original: ReplayOutput,
    *,
    control_prompt: str | None = None,
) -> ScoreCase:
    """What a scorer sees. Nothing in it tells the variant.

    `control_prompt` stands in for a system prompt that was not recorded.
    """
    policy = metric.policy_text or case.system_prompt or control_prompt
    extras = {
        "expected": case.trace.expected,
        "steps_so_far": None if case.step is None else case.messages[len(case.input.history) + 1 :],
        "rendered_prompt": case.messages[len(case.input.history)].get("rendered"),
        POLICY_KEY: policy if metric.show_policy and not metric.check else None,
    }
    return ScoreCase(
        trace_id=case.trace.trace_id,
        cohort=case.cohort,
        input=case.input,
        original_output=_blind(_in_turns(case, original)),
        replayed_output=_blind(_in_turns(case, output)),
        metadata=case.trace.metadata | {name: value for name, value in extras.items() if value is not None},
    )


def _in_turns(case: Case, output: ReplayOutput) -> ReplayOutput:
    """An output of a conversation that was never played, such as an expected answer, is one turn."""
    if not case.turns or (output.turns and whole_output(output.turns).text == output.text):
        return output
    asked = "\n\n".join(map(text_asked, case.turns))
    return replace(output, turns=[Turn(asked, output.text, output.tool_spans)])


def _blind(output: ReplayOutput) -> ReplayOutput:
    metadata = {key: value for key, value in output.metadata.items() if key != "usage"}
    turns = [replace(turn, tool_spans=_plain(turn.tool_spans)) for turn in output.turns]
    return ReplayOutput(output.text, _plain(output.tool_spans), metadata, turns)


def _plain(spans: list[ToolSpan]) -> list[ToolSpan]:
    return [
        replace(span, args=parse_structure(span.args), output=parse_structure(span.output), tool_call_id=None)
        for span in spans
    ]


class Raters(Protocol):
    """The configured metrics as callables. `ask` is their only way to the judge."""

    async def load(self) -> list[str]:
        """Import the user's scorers, and name the metrics that seem to call the judge."""

    async def rate(self, metric: MetricConfig, case: ScoreCase, ask: Ask) -> Grade: ...


class LocalRaters:
    """In this process."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._host = FunctionHost(config.scorer, config.timeouts.score_seconds)
        self._functions: dict[str, Callable[..., Any]] = {}

    async def load(self) -> list[str]:
        for index, metric in enumerate(self._config.scorer.all_metrics):
            section = f"scorer.metrics[{index}]" if self._config.scorer.metrics else "scorer"
            if metric.name in self._functions:
                continue
            if metric.check:
                self._functions[metric.name] = check_function(metric.check, key=f"{section}.check")
            elif metric.score_fn:
                key = f"{section}.score_fn"
                found = load_object(metric.score_fn, folders=self._config.folders, key=key)
                self._functions[metric.name] = adapt(found, metric, key=key)
        return [metric.name for metric in self._config.scorer.all_metrics if self._asks_judge(metric)]

    def _asks_judge(self, metric: MetricConfig) -> bool:
        function = self._functions.get(metric.name)
        return function is None or getattr(function, "asks_judge", takes_judge(function))

    async def rate(self, metric: MetricConfig, case: ScoreCase, ask: Ask) -> Grade:
        try:
            if uses_rubric(metric):
                return to_grade(await Judge(self._config.scorer, metric, ask).grade(case), metric.range)
            read: set[str] = set()
            case = deepcopy(case)
            case = replace(case, replayed_output=watched(case.replayed_output, read))
            result = await self._host.call(self._functions[metric.name], metric, case, ask)
        except UnscoredError as error:
            if error.fault.code == OUT_OF_CREDIT:
                raise out_of_credit("An account that score_fn uses", error.fault.summary) from None
            return Grade(fault=error.fault)
        return replace(to_grade(result, metric.range), read=sorted(read))

    def close(self) -> None:
        self._host.close()
