"""What a run says of itself before it spends anything."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from whatifd.base.credentials import with_bare_urls
from whatifd.base.usage import Usage
from whatifd.config.scorer import MetricConfig
from whatifd.errors import ConfigError
from whatifd.experiment.accepted import load_shipped
from whatifd.experiment.after_harm import most_retries, runs_counted
from whatifd.experiment.checks.exercise import control_method, has_no_edit
from whatifd.experiment.estimate import Estimate, agents_use, judge_use, scaled, summed
from whatifd.experiment.probes.cost import ProbeWork, expected_work
from whatifd.experiment.run import Run
from whatifd.experiment.task import Task
from whatifd.replay.case import Case
from whatifd.replay.runners.launch import plan_launch
from whatifd.replay.runners.runner import Runner
from whatifd.scoring.metrics import uses_rubric
from whatifd.verdict.facts import CohortPlan
from whatifd.verdict.fallen import MOST_TRIES, most_checked
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, most_repeats, rounds_for
from whatifd.verdict.sample_size import too_small

_Use = Callable[[Runner, Case], list[tuple[str, Usage]]]
_JudgeUse = Callable[[MetricConfig, Case], Usage]
_UNSEEN = ", besides your agent's own calls"
_AS_RECORDED = ", with your agent's own calls as recorded"
_NO_EDIT = "Warning: no file of the agent differs from the base commit, so this run cannot Ship."
_ONLY_DRIFT = (
    "Warning: no file of the agent differs from the base commit, so this run tests no change. "
    "It only compares the agent with its recordings."
)


def preview(run: Run, tasks: Sequence[Task], expected: Estimate) -> Iterator[str]:
    """`expected` is what the tasks would cost, without the calls of a user's agent."""
    config, arms, origin = run.config, run.arms, run.selection.origin
    yield f"Source: {origin.description}"
    for name, plan in run.looks.plans.items():
        if config.source.fixed_set:
            made = [len(pair.candidate) for pair in run.pairs if pair.case.cohort == name]
            yield f"Cohort {name}: all {len(made):,} cases, each {max(made, default=0)} times or more"
            continue
        matched = f" of {origin.matched[name]:,} that match" if name in origin.matched else ""
        yield f"Cohort {name}: {plan.sizes[0]:,} traces{matched}{growth_of(plan)}"
        small = too_small(name, plan.trace_sizes, config.decision, config.trust_floor)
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
    elif has_no_edit(arms, run.cases):
        yield _NO_EDIT if arms.choice.is_replayed else _ONLY_DRIFT
    unseen = _UNSEEN if config.target.runs_users_code else ""
    yield from destinations(run, expected)
    if run.earlier.harmed:
        yield "Cases got worse in an earlier run, so a pass may have to hold on more repeats."
    if run.session.journal.last_finished == run.signature and not expected.total.model_calls:
        yield f"Estimate: {expected}{unseen}"
        return  # The same run again, which will not need more.
    use_of: _Use = _our_use
    if unseen and all(
        _agents_use(run, r, case) for r in (arms.control, arms.candidate) for case in run.cases
    ):
        unseen, use_of = _AS_RECORDED, partial(_whole_use, run)
        own = [use for task in tasks for p in task.replays for use in _agents_use(run, p.runner, p.case)]
        expected = summed([*expected.by_model.items(), *own], expected.judged, run.session.routes.prices)
    work = ProbeWork(0, 0)
    if run.is_probed:
        sample = [pair for pair in run.pairs if pair.case.cohort == "baseline"]
        traces = origin.matched.get("baseline")
        work = expected_work(arms, sample, traces and traces - len(origin.unreplayable))
        more = f"about {work.screened:,} more traces" if work.screened else "repeats of what got worse"
        yield f"Probes: {more}, if the sample passes"
    screened, judged = work.screened * config.target.repeats, _judge_use_once()
    expected = _with_probes(run, expected, use_of, judged, candidate=screened, control=0)
    yield f"Estimate: {expected}{unseen}"
    most = _at_most(run, expected, use_of, judged)
    followed = work.followed * config.target.repeats
    most = _with_probes(run, most, use_of, judged, candidate=followed, control=followed + screened)
    if most.total.model_calls > expected.total.model_calls:
        can_grow = any(plan.can_grow for plan in run.looks.plans.values())
        grows = "every cohort grows to its limit and " if can_grow else ""
        yield f"At most: {most}{unseen}, if {grows}many cases have to be replayed again"


def growth_of(plan: CohortPlan) -> str:
    more = [f"growing to {plan.trace_sizes[-1]:,}"] if len(plan.trace_sizes) > 1 else []
    more += ["going on to their other turns and repeats"] if plan.has_revisit else []
    return f", {' and '.join(more)} while undecided" if more else ""


def destinations(run: Run, expected: Estimate) -> Iterator[str]:
    routes, config = run.session.routes, run.config
    for model in expected.by_model:
        yield from dict.fromkeys(f"Model: {route}" for route in routes.given(model))
    if config.target.runs_users_code:
        yield from _agents_destinations(run)
    judge = config.scorer.judge_model
    if expected.judged:
        yield f"Judge: {routes.destination(judge)}"
    if config.target.fork == "conversation":
        user = config.target.user_model or judge
        place = user if config.target.has_user_function else routes.destination(user)
        yield f"Simulated user, wherever the agent leaves the recording: {place}"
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


def _our_use(runner: Runner, case: Case) -> list[tuple[str, Usage]]:
    return runner.expected_use(case)


def _agents_use(run: Run, runner: Runner, case: Case) -> list[tuple[str, Usage]]:
    return agents_use(runner.variant, case, run.session.routes.prices)


def _whole_use(run: Run, runner: Runner, case: Case) -> list[tuple[str, Usage]]:
    return [*_our_use(runner, case), *_agents_use(run, runner, case)]


def _judge_use_once() -> _JudgeUse:
    """`judge_use` builds a whole prompt, and each estimate asks about the same cases."""
    known: dict[tuple[str, int], Usage] = {}

    def use(metric: MetricConfig, case: Case) -> Usage:
        if (key := (metric.name, id(case))) not in known:
            known[key] = judge_use(metric, case)
        return known[key]

    return use


def _with_probes(
    run: Run, first: Estimate, use_of: _Use, judge_use_of: _JudgeUse, *, candidate: int, control: int
) -> Estimate:
    """With that many more replays in each arm, of turns like those of the baseline's sample."""
    arms, scorer = run.arms, run.config.scorer
    metrics = [metric for metric in scorer.all_metrics if metric.name in first.judged]
    cases = [case for case in run.cases if case.cohort == "baseline"]
    turns = len({(case.trace.trace_id, case.turn) for case in cases})
    replays = [(arms.candidate, candidate), *([(arms.control, control)] if arms.choice.is_replayed else ())]
    uses = list(first.by_model.items())
    for runner, times in replays if candidate else ():
        own = summed((use for case in cases for use in use_of(runner, case)), (), run.session.routes.prices)
        uses += [(model, scaled(usage, times / turns)) for model, usage in own.by_model.items()]
    judged = sum((judge_use_of(metric, case) for case in cases for metric in metrics if candidate), Usage())
    uses.append((scorer.judge_model, scaled(judged, (candidate + control) / max(turns, 1))))
    return summed(uses, first.judged, run.session.routes.prices)


def _at_most(run: Run, first: Estimate, use_of: _Use, judge_use_of: _JudgeUse) -> Estimate:
    """The cost of every look and of the control's rechecks, if later traces are like the first."""
    arms, scorer, repeats = run.arms, run.config.scorer, run.config.target.repeats
    metrics = [metric for metric in scorer.all_metrics if uses_rubric(metric) or metric.name in first.judged]
    uses, counts = list(first.by_model.items()), Counter(case.cohort for case in run.cases)
    harmed, edits = run.earlier.harmed, arms.choice.edits
    has_accepted = run.config.source.fixed_set and ((edits and edits.base) or load_shipped(run.config.folder))
    as_accepted = CASE_SIZES[-1] if has_accepted else 0
    for case in run.cases:
        sizes = run.looks.plans[case.cohort].sizes
        later = sizes[-1] / sizes[0] - 1
        rechecks, both = 0.0, (later + 1) * repeats * (1 + runs_counted(harmed)) - repeats
        if case.cohort == "baseline":
            rechecks = MOST_TRIES * most_checked(sizes[-1]) / sizes[0]
            both += most_retries(harmed) / sizes[0]
        if run.config.source.fixed_set:
            made = rounds_for(counts[case.cohort], repeats)[0]
            later, rechecks, both = 0, 0, most_repeats(counts[case.cohort], repeats) - made
        replays = [(arms.candidate, both + as_accepted)]
        if arms.choice.is_replayed:
            replays.append((arms.control, both + rechecks))
        for runner, times in replays:
            uses += [(model, scaled(usage, times)) for model, usage in use_of(runner, case)]
        outputs = later + sum(times for _, times in replays)
        uses += [(scorer.judge_model, scaled(judge_use_of(metric, case), outputs)) for metric in metrics]
    return summed(uses, first.judged, run.session.routes.prices)
