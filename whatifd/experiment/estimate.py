"""What the work that is left would cost, worked out with no model call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

from whatifd.base.usage import Usage
from whatifd.config.root import BudgetConfig
from whatifd.config.scorer import MetricConfig, ScorerConfig
from whatifd.contract import ReplayOutput
from whatifd.errors import ConfigError
from whatifd.experiment.task import Task
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS, unknown_price
from whatifd.models.prices import Prices
from whatifd.models.wire import rough_tokens
from whatifd.replay.case import Case
from whatifd.replay.recorded_use import recorded_use
from whatifd.replay.variant import Variant
from whatifd.report.wording import dollars
from whatifd.scoring.metrics import score_case
from whatifd.scoring.prompt import judge_messages


@dataclass
class Estimate:
    """An upper figure for the judge, since identical outputs are judged once.

    `optional` names the judge's model where it is to do no more than play the user, and so may go unused.
    """

    by_model: dict[str, Usage] = field(default_factory=dict)
    judged: Sequence[str] = ()
    optional: str | None = None

    @property
    def needed(self) -> list[str]:
        """The models whose keys must be there before anything is spent."""
        return [model for model in self.by_model if model != self.optional]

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

    def check(self, budget: BudgetConfig, spent: Usage) -> None:
        """Refuse a run that `limit` alone would take past its budget."""
        total = self.total + spent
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


def estimate(
    scorer: ScorerConfig, tasks: Sequence[Task], judged: Sequence[str], prices: Prices | None = None
) -> Estimate:
    """`judged` names the metrics that call the judge. A replay is taken to be as long as its recording."""
    uses: list[tuple[str, Usage]] = []
    metrics = [metric for metric in scorer.all_metrics if metric.name in judged]
    for task in tasks:
        case = task.result.case
        uses += [use for pending in task.replays for use in pending.runner.expected_use(case)]
        for metric in metrics:
            if outputs := sum(metric.name not in attempt.grades for attempt in task.ungraded):
                uses.append((scorer.judge_model, scaled(judge_use(metric, case), outputs)))
    is_optional = not metrics and any(task.result.case.turns for task in tasks)
    return replace(
        summed(uses, judged, prices or Prices()), optional=scorer.judge_model if is_optional else None
    )


def agents_use(variant: Variant, case: Case, prices: Prices) -> list[tuple[str, Usage]]:
    """The calls that a user's agent would make, if they are like the recorded ones.

    Empty where the recording lacks the system prompt, or names no model that has a price.
    """
    settings = variant.settings(case)
    model = settings.model or case.trace.model or variant.original.spare_model
    prompt = settings.system_prompt or case.system_prompt
    if not (model and prompt) or prices.cost_usd(model, Usage(input_tokens=1)) is None:
        return []
    tools = variant.tools(case)
    return [(model, recorded_use(turn, [prompt, turn.messages, tools])) for turn in case.turns or [case]]


def summed(uses: Iterable[tuple[str, Usage]], judged: Sequence[str], prices: Prices) -> Estimate:
    totals: dict[str, Usage] = {}
    for model, usage in uses:
        totals[model] = totals.get(model, Usage()) + usage
    return Estimate(
        {model: _priced(model, usage, prices) for model, usage in totals.items() if usage.model_calls}, judged
    )


def scaled(usage: Usage, factor: float) -> Usage:
    return Usage(
        model_calls=ceil(usage.model_calls * factor),
        input_tokens=ceil(usage.input_tokens * factor),
        output_tokens=ceil(usage.output_tokens * factor),
    )


def judge_use(metric: MetricConfig, case: Case) -> Usage:
    output = case.recorded or ReplayOutput()
    sent = rough_tokens(judge_messages(metric, score_case(metric, case, output, output)))
    return Usage(model_calls=1, input_tokens=sent, output_tokens=TYPICAL_OUTPUT_TOKENS)


def _priced(model: str, usage: Usage, prices: Prices) -> Usage:
    calls = usage.model_calls  # Priced by the call, since a long request may cost more for each token.
    each = prices.cost_usd(
        model, Usage(input_tokens=usage.input_tokens // calls, output_tokens=usage.output_tokens // calls)
    )
    return replace(usage, cost_usd=None if each is None else each * calls)
