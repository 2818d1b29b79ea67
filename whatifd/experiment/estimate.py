"""What the work that is left would cost, worked out with no model call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayConfig, ReplayOutput
from whatifd.errors import ConfigError
from whatifd.experiment.work import Task, Work
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS, unknown_price
from whatifd.models.call import Request, rough_tokens
from whatifd.models.prices import cost_usd
from whatifd.replay.case import Case
from whatifd.scoring.metrics import score_case, uses_rubric
from whatifd.scoring.prompt import judge_messages
from whatifd.traces.messages import turn_bounds
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fallen import MOST_TRACES
from whatifd.verdict.gaps import MOST_RECHECKS


@dataclass
class Estimate:
    """An upper figure for the judge, since identical outputs are judged once."""

    by_model: dict[str, Usage] = field(default_factory=dict)
    judged: Sequence[str] = ()

    @property
    def total(self) -> Usage:
        return sum(self.by_model.values(), Usage())

    def __str__(self) -> str:
        total = self.total
        if not total.model_calls:
            return "no model calls"
        cost = "an unknown cost" if total.cost_usd is None else dollars(total.cost_usd)
        tokens = total.input_tokens + total.output_tokens
        return f"about {total.model_calls:,} model calls, {tokens:,} tokens and {cost}"

    def check(self, config: Config, spent: Usage) -> None:
        """Refuse a run that `limit` alone would take past its budget."""
        budget, total = config.budget, self.total + spent
        for model, usage in self.by_model.items():
            if budget.max_usd is not None and usage.cost_usd is None:
                raise ConfigError(str(unknown_price(model)))
        if budget.max_model_calls is not None and total.model_calls > budget.max_model_calls:
            needed, limit = (
                f"{total.model_calls:,} model calls",
                f"max_model_calls ({budget.max_model_calls:,})",
            )
        elif budget.max_usd is not None and (total.cost_usd or 0) > budget.max_usd:
            needed, limit = dollars(total.cost_usd or 0), f"max_usd (${budget.max_usd:g})"
        else:
            return
        raise ConfigError(
            f"The traces that always run need about {needed}, which is over budget.{limit}. "
            "Raise the budget, or lower the cohorts' limit."
        )


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.2g}"


def needs_scores(work: Work, tasks: Sequence[Task]) -> bool:
    return any(len(attempt.grades) < len(work.metrics) for task in tasks for attempt, _ in task.ungraded)


def estimate(work: Work, tasks: Sequence[Task], judged: Sequence[str]) -> Estimate:
    """`judged` names the metrics that call the judge. A replay is taken to be as long as its recording."""
    uses: list[tuple[str, Usage]] = []
    for task in tasks:
        case = task.result.case
        uses += [use for pending in task.replays for use in _replay_use(case, pending.job)]
        for metric in work.metrics:
            outputs = sum(metric.name not in attempt.grades for attempt, _ in task.ungraded)
            if outputs and metric.name in judged:
                uses += [_judge_use(work, metric, case)] * outputs
    return _summed(uses, judged)


def at_most(work: Work, tasks: Sequence[Task], plans: Mapping[str, CohortPlan], first: Estimate) -> Estimate:
    """The cost of every look and of the control's rechecks, if later traces are like the first."""
    metrics = [metric for metric in work.metrics if uses_rubric(metric) or metric.name in first.judged]
    repeats, replays_control = work.config.target.repeats, work.control.is_replayed
    uses = list(first.by_model.items())
    for task in tasks:
        case = task.result.case
        sizes = plans[case.cohort].sizes
        later = sizes[-1] / sizes[0] - 1
        rechecks = MOST_RECHECKS * min(MOST_TRACES, sizes[-1]) / sizes[0]
        replays = {
            "candidate": later * repeats,
            "control": (later * repeats + (rechecks if case.cohort == "baseline" else 0))
            if replays_control
            else 0,
        }
        for arm, times in replays.items():
            if times:
                uses += [
                    (model, _times(usage, times)) for model, usage in _replay_use(case, work.job(case, arm))
                ]
        for model, usage in (_judge_use(work, metric, case) for metric in metrics):
            uses.append((model, _times(usage, sum(replays.values()) + later)))
    return _summed(uses, first.judged)


def _summed(uses: Iterable[tuple[str, Usage]], judged: Sequence[str]) -> Estimate:
    totals: dict[str, Usage] = {}
    for model, usage in uses:
        totals[model] = totals.get(model, Usage()) + usage
    return Estimate(
        {model: _priced(model, usage) for model, usage in totals.items() if usage.model_calls}, judged
    )


def _times(usage: Usage, factor: float) -> Usage:
    return Usage(
        model_calls=ceil(usage.model_calls * factor),
        input_tokens=ceil(usage.input_tokens * factor),
        output_tokens=ceil(usage.output_tokens * factor),
    )


def _replay_use(case: Case, request: Request | ReplayConfig) -> Iterator[tuple[str, Usage]]:
    if not isinstance(request, Request):
        return
    start, end = turn_bounds(case.trace)[case.turn]
    turn = case.trace.conversation[start:end]
    calls = max(1, sum(m.get("role") == "assistant" for m in turn)) if case.step is None else 1
    # Each later call carries, on average, half of the turn's tool results.
    sent = calls * request.rough_tokens + (calls - 1) * rough_tokens(turn) // 2
    written = rough_tokens(case.recorded.text) + 40 * calls if case.recorded else TYPICAL_OUTPUT_TOKENS
    yield request.model, Usage(model_calls=calls, input_tokens=sent, output_tokens=written)


def _judge_use(work: Work, metric: MetricConfig, case: Case) -> tuple[str, Usage]:
    output = case.recorded or ReplayOutput()
    sent = rough_tokens(judge_messages(metric, score_case(metric, case, output, output)))
    return work.config.scorer.judge_model, Usage(
        model_calls=1, input_tokens=sent, output_tokens=TYPICAL_OUTPUT_TOKENS
    )


def _priced(model: str, usage: Usage) -> Usage:
    calls = usage.model_calls  # Priced by the call, since a long request may cost more for each token.
    each = cost_usd(
        model, input_tokens=usage.input_tokens // calls, output_tokens=usage.output_tokens // calls
    )
    return replace(usage, cost_usd=None if each is None else each * calls)
