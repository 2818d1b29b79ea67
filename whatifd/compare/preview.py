"""What a comparison says of itself before it spends anything."""

from collections.abc import Iterator, Sequence

from whatifd.base.usage import Usage
from whatifd.compare.candidates import picks_passing_traces
from whatifd.compare.entrant import Candidate
from whatifd.experiment.checks.exercise import control_method
from whatifd.experiment.estimate import Estimate, judge_use, scaled, summed
from whatifd.experiment.preview import destinations, growth_of
from whatifd.experiment.run import Run
from whatifd.verdict.sample_size import units_to_ship


def unpriced_models(run: Run) -> list[str]:
    """The candidate's, as far as they can be known before it runs."""
    prices, runner = run.session.routes.prices, run.arms.candidate
    models = {model for case in run.cases for model, _ in runner.expected_use(case)}
    models = models or set(filter(None, [run.arms.edits.model]))
    return sorted(model for model in models if prices.cost_usd(model, Usage(input_tokens=1)) is None)


def preview(candidates: Sequence[Candidate], racing: Sequence[Run], first: Estimate) -> Iterator[str]:
    """`first` is what the first look at the first of `racing` would cost."""
    run = racing[0]
    config, origin = run.config, run.selection.origin
    yield f"Source: {origin.description}"
    yield f"Choosing the {config.choose} of: {', '.join(each.name for each in candidates)}"
    yield from _cohorts(run)
    control = control_method(run.arms, run.pairs)
    yield f"Control: {control.mode}{'' if control.verified else ' (unverified)'}. {control.description}"
    more = [use for each in racing[1:] for use in _own_use(each, first)]
    looks = summed([*first.by_model.items(), *more], first.judged, run.session.routes.prices)
    yield from destinations(run, looks)
    unseen = ", besides your agent's own calls" if config.target.runs_users_code else ""
    yield f"Estimate for a first look at every candidate: {looks}{unseen}"
    yield "The race may skip some of that, and adds traces and probes for those that may be the choice."
    for each in candidates:
        if each.cause:
            yield f"Warning: {each.name} is left out. {each.cause}"
            continue
        yield from (f"{each.name}: {warning}" for warning in each.run.warnings)
        if config.choose == "cheapest" and (models := ", ".join(unpriced_models(each.run))):
            unless = ", unless your runner reports its cost" if config.target.runs_users_code else ""
            yield f"Warning: the price of {models} is unknown, so {each.name} cannot be the cheapest{unless}."


def _cohorts(run: Run) -> Iterator[str]:
    config, matched = run.config, run.selection.origin.matched
    for name, plan in run.looks.plans.items():
        if config.source.fixed_set:
            yield f"Cohort {name}: all {plan.sizes[0]:,} traces of the fixed set"
            continue
        among = f" of {matched[name]:,} that match" if name in matched else ""
        yield f"Cohort {name}: {plan.sizes[0]:,} traces{among}{growth_of(plan)}"
        if plan.trace_sizes[-1] < (least := units_to_ship(name, plan.sizes, run.limits)):
            yield f"Warning: with {run.rivals} candidates, the {name} cohort needs {least} traces to pass."
    if picks_passing_traces(config):
        yield (
            "Warning: the filter picks traces that went well, which show a swap's losses and none of its "
            "gains. For a fair comparison, add --set selection.baseline_cohort.filter=all."
        )
    if config.experiment_shape == "failure_rescue" and "experiment_shape" not in config.model_fields_set:
        yield (
            "Each candidate must also fix the failures. To ask only that it is no worse, add --set "
            "experiment_shape=regression_check."
        )


def _own_use(run: Run, first: Estimate) -> Iterator[tuple[str, Usage]]:
    """What a further candidate adds, since the control and the recordings are shared."""
    scorer, repeats = run.config.scorer, run.config.target.repeats
    for case in run.cases:
        uses = run.arms.candidate.expected_use(case)
        uses += [
            (scorer.judge_model, judge_use(m, case)) for m in scorer.all_metrics if m.name in first.judged
        ]
        yield from ((model, scaled(usage, repeats)) for model, usage in uses)
