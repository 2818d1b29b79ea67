"""What the work that is left would cost, worked out with no model call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from whatifd.config import Config
from whatifd.contract import ReplayOutput
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS, unknown_price
from whatifd.models.call import Request, rough_tokens
from whatifd.models.prices import cost_usd
from whatifd.pipeline.fork.work import PendingReplay, Task, Work
from whatifd.scoring.metrics import score_case
from whatifd.scoring.prompt import judge_messages
from whatifd.types.case import Case, Usage
from whatifd.types.errors import ConfigError
from whatifd.types.messages import turn_bounds


@dataclass
class Estimate:
    """An upper figure for the judge, since identical outputs are judged once."""

    by_model: dict[str, Usage] = field(default_factory=dict)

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
    uses: dict[str, Usage] = {}
    for task in tasks:
        calls = [*(_replay_use(task.result.case, p) for p in task.replays), *_judge_use(work, task, judged)]
        for model, usage in filter(None, calls):
            uses[model] = uses.get(model, Usage()) + usage
    return Estimate({model: _priced(model, usage) for model, usage in uses.items()})


def _replay_use(case: Case, pending: PendingReplay) -> tuple[str, Usage] | None:
    if not isinstance(request := pending.job, Request):
        return None
    start, end = turn_bounds(case.trace)[case.turn]
    turn = case.trace.conversation[start:end]
    calls = max(1, sum(m.get("role") == "assistant" for m in turn)) if case.step is None else 1
    # Each later call carries, on average, half of the turn's tool results.
    sent = calls * request.rough_tokens + (calls - 1) * rough_tokens(turn) // 2
    written = rough_tokens(case.recorded.text) + 40 * calls if case.recorded else TYPICAL_OUTPUT_TOKENS
    return request.model, Usage(model_calls=calls, input_tokens=sent, output_tokens=written)


def _judge_use(work: Work, task: Task, judged: Sequence[str]) -> Iterator[tuple[str, Usage]]:
    case = task.result.case
    output = case.recorded or ReplayOutput()
    for metric in work.metrics:
        calls = sum(metric.name not in attempt.grades for attempt, _ in task.ungraded)
        if calls and metric.name in judged:
            sent = calls * rough_tokens(judge_messages(metric, score_case(metric, case, output, output)))
            usage = Usage(model_calls=calls, input_tokens=sent, output_tokens=calls * TYPICAL_OUTPUT_TOKENS)
            yield work.config.scorer.judge_model, usage


def _priced(model: str, usage: Usage) -> Usage:
    calls = usage.model_calls  # Priced by the call, since a long request may cost more for each token.
    each = cost_usd(
        model, input_tokens=usage.input_tokens // calls, output_tokens=usage.output_tokens // calls
    )
    return replace(usage, cost_usd=None if each is None else each * calls)
