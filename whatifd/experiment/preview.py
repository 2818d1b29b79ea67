"""What a run says of itself before it spends anything."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from whatifd.base.credentials import with_bare_urls
from whatifd.errors import ConfigError
from whatifd.experiment.checks.exercise import control_method
from whatifd.experiment.estimate import Estimate, judge_use, scaled, summed
from whatifd.experiment.run import Run
from whatifd.replay.runners.launch import plan_launch
from whatifd.scoring.metrics import uses_rubric
from whatifd.verdict.fallen import MOST_TRACES
from whatifd.verdict.gaps import MOST_RECHECKS
from whatifd.verdict.sample_size import too_small


def preview(run: Run, expected: Estimate) -> Iterator[str]:
    config, arms, origin = run.config, run.arms, run.selection.origin
    yield f"Source: {origin.description}"
    for name, plan in run.plans.items():
        matched = f" of {origin.matched[name]:,} that match" if name in origin.matched else ""
        growth = f", growing to {plan.sizes[-1]:,} while undecided" if plan.can_grow else ""
        yield f"Cohort {name}: {plan.sizes[0]:,} traces{matched}{growth}"
        small = too_small(name, plan.sizes, config.decision, config.trust_floor)
        if small and not run.options.trace_ids:
            yield f"Warning: {small.message} {small.fix}"
    if origin.unreplayable:
        yield f"Cannot be replayed: {origin.reasons}"
    if run.options.dry_run:
        yield from (f"  {trace_id}: {reason}" for trace_id, reason in list(origin.unreplayable.items())[:20])
    control = control_method(arms, run.pairs)
    yield f"Control: {control.mode}{'' if control.verified else ' (unverified)'}. {control.description}"
    if arms.are_alike(run.cases):
        yield "Warning: both arms have the same code and requests, so this run cannot Ship."
    unseen = (
        ", besides your agent's own calls, which are counted as it makes them"
        if arms.config.target.runs_users_code
        else ""
    )
    yield from _destinations(run, expected)
    yield f"Estimate: {expected}{unseen}"
    if run.session.journal.last_finished == run.signature and not expected.total.model_calls:
        return  # The same run again, which will not need more.
    if (most := _at_most(run, expected)).total.model_calls > expected.total.model_calls:
        can_grow = any(plan.can_grow for plan in run.plans.values())
        grows = "every cohort grows to its limit and " if can_grow else ""
        yield f"At most: {most}, if {grows}many cases have to be replayed again"


def _destinations(run: Run, expected: Estimate) -> Iterator[str]:
    routes, config = run.session.routes, run.config
    for model in expected.by_model:
        yield from dict.fromkeys(f"Model: {route}" for route in routes.given(model))
    if config.target.runs_users_code:
        yield from _agents_destinations(run)
    judge = config.scorer.judge_model
    if expected.judged:
        yield f"Judge: {routes.destination(judge)}"
    if any(tool.on_miss == "simulate" for tool in config.target.tools.values()):
        yield f"Simulated tools: {routes.destination(judge)}"


def _agents_destinations(run: Run) -> Iterator[str]:
    """Which of its clients and models an agent will use is known only once it runs."""
    with suppress(ConfigError):  # Raised again when the runner starts, which may be on another machine.
        launch = plan_launch(run.config, run.arms.candidate.variant.code, allowed_urls=[], log=Path())
        places = [f"{with_bare_urls(url)} for {name}" for name, url in sorted(launch.endpoints.items())]
        yield f"Your agent's calls: {', '.join(places)}"
    for name, entry in run.config.models.items():
        if entry.base_url:
            yield f"Model: {run.session.routes.of(name)}"


def _at_most(run: Run, first: Estimate) -> Estimate:
    """The cost of every look and of the control's rechecks, if later traces are like the first."""
    arms, scorer, repeats = run.arms, run.config.scorer, run.config.target.repeats
    metrics = [metric for metric in scorer.all_metrics if uses_rubric(metric) or metric.name in first.judged]
    uses = list(first.by_model.items())
    for case in run.cases:
        sizes = run.plans[case.cohort].sizes
        later = sizes[-1] / sizes[0] - 1
        rechecks = MOST_RECHECKS * min(MOST_TRACES, sizes[-1]) / sizes[0] if case.cohort == "baseline" else 0
        replays = [(arms.candidate, later * repeats)]
        if arms.choice.is_replayed:
            replays.append((arms.control, later * repeats + rechecks))
        for runner, times in replays:
            uses += [(model, scaled(usage, times)) for model, usage in runner.expected_use(case)]
        outputs = later + sum(times for _, times in replays)
        uses += [(scorer.judge_model, scaled(judge_use(metric, case), outputs)) for metric in metrics]
    return summed(uses, first.judged, run.session.routes.prices)
