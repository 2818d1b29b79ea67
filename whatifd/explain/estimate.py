"""What an inquiry says of itself before it spends anything."""

from collections.abc import Iterator
from math import log2

from whatifd.base.usage import Usage
from whatifd.experiment.estimate import Estimate, judge_use, scaled, summed
from whatifd.experiment.run import Run
from whatifd.explain.inquiry import Inquiry
from whatifd.report.text import count

# As measured for two culprits, with an agent that fails one replay in ten.
_REPLAYS, _MORE_FOR_EACH_DOUBLING = 60, 8


async def preview(inquiry: Inquiry, run: Run) -> list[str]:
    return list(_lines(inquiry, run, await run.session.scorer.start()))


def _lines(inquiry: Inquiry, run: Run, judged: list[str]) -> Iterator[str]:
    report, edits = inquiry.offers.reports[0], len(inquiry.subsets.everything)
    yield (
        f"Explaining run {report.runtime.run_id}: {count(edits, 'edit')}, "
        f"{count(len(inquiry.worse), 'case')} worse"
    )
    searches = bool(inquiry.first_cases) + bool(inquiry.fixed_cases) if edits else 0
    if not searches:
        return
    search = round(searches * (_REPLAYS + _MORE_FOR_EACH_DOUBLING * log2(edits)))
    verdict = 2 * len(report.traces) * run.config.target.repeats if inquiry.first_cases and edits > 1 else 0
    expected = _cost(run, search + verdict, judged)
    unseen = ", besides your agent's own calls" if run.config.target.runs_users_code else ""
    offer = f" and {verdict:,} to judge what is left" if verdict else ""
    yield f"Estimate: about {search:,} replays to search{offer}: {expected}{unseen}"
    limits, total = run.config.budget, expected.total + run.session.budget.spent
    is_over_calls = limits.max_model_calls is not None and total.model_calls > limits.max_model_calls
    if is_over_calls or (limits.max_usd is not None and (total.cost_usd or 0) > limits.max_usd):
        yield "Warning: that is over the budget, which may stop it early. Then raise that, and add --resume."


def _cost(run: Run, replays: int, judged: list[str]) -> Estimate:
    """If each is like the average case of the first look, and none is stored."""
    scorer, cases = run.config.scorer, run.cases
    metrics = [metric for metric in scorer.all_metrics if metric.name in judged]
    uses = [use for case in cases for use in run.arms.candidate.expected_use(case)]
    uses.append((scorer.judge_model, sum((judge_use(m, case) for case in cases for m in metrics), Usage())))
    prices = run.session.routes.prices
    each = summed(uses, judged, prices).by_model
    return summed(((model, scaled(use, replays / len(cases))) for model, use in each.items()), judged, prices)
