"""One run, from its config to its report."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from whatifd.base.event_loop import run_to_end
from whatifd.config import Config
from whatifd.errors import RunStoppedError, SourceError
from whatifd.experiment.checks.canary import try_canaries
from whatifd.experiment.checks.exercise import arms_are_alike, control_method, differs
from whatifd.experiment.checks.preflight import preflight
from whatifd.experiment.checks.reach import reach_rechecks
from whatifd.experiment.conclude import conclude
from whatifd.experiment.control import choose_control
from whatifd.experiment.earlier import EarlierRuns
from whatifd.experiment.estimate import Estimate, at_most, estimate, needs_scores
from whatifd.experiment.options import ForkOptions, ForkResult
from whatifd.experiment.setup import Setup, set_up
from whatifd.experiment.state import Run
from whatifd.experiment.unchanged import agent_is_unchanged
from whatifd.experiment.work import Task
from whatifd.stats import look_sizes
from whatifd.store.project import Project
from whatifd.traces.adapters import iter_traces
from whatifd.verdict.facts import CohortPlan, Decision
from whatifd.verdict.outcome import Arm, CaseKey
from whatifd.verdict.sample_size import too_small

_SKIPPED = ForkResult(lines=["Skipped: nothing has changed, so there is nothing to test."])


def fork(config: Config, *, options: ForkOptions | None = None) -> ForkResult:
    """Raises `WhatifdError` where the run cannot start. One that is stopped later still has a report."""
    return run_to_end(_fork(config, options or ForkOptions()))


async def _fork(config: Config, options: ForkOptions) -> ForkResult:
    started, profile = time.monotonic(), config.reporting.profile_for(options.profile)
    project = Project(config, options.report_paths)
    control = choose_control(config, project, find_base=options.if_changed)
    may_skip = options.if_changed and agent_is_unchanged(config, project, control)
    if may_skip and config.change.is_empty:
        return _SKIPPED
    async with AsyncExitStack() as cleanup:
        setup = await set_up(config, options, project, control, cleanup)
        run = Run(setup, options, EarlierRuns(setup.work))
        tasks = [task for cohort in config.cohorts for task in _first_look(run, cohort)]
        cases = [task.result.case for task in tasks]
        warnings = preflight(setup, cases)
        if may_skip and not any(differs(setup.work, case) for case in cases):
            return _SKIPPED
        expected = await _estimate(setup, tasks, load_all=options.dry_run)
        lines = [*_preview(run, tasks, expected), *warnings]
        if not options.dry_run:
            options.progress.note("\n".join(lines))
        expected.check(config, setup.work.budget.spent)
        if options.dry_run:
            await _get_ready(setup, tasks, expected, load_all=True)
            return ForkResult(lines=[*lines, "The run could start. No model was called."])
        try:
            if setup.assessor:  # Before anything is spent, since it reads the whole source again.
                run.impact = setup.assessor.report(iter_traces(config))
            await _run_looks(run, tasks, expected)
            await try_canaries(setup.work, run.results)
        except RunStoppedError as stop:
            run.stop = stop
        except SourceError as error:
            run.stop = RunStoppedError("source_failed", str(error), "Then run whatifd fork --resume.")
        return conclude(run, profile, seconds=time.monotonic() - started)


def _first_look(run: Run, cohort: str) -> list[Task]:
    limits = run.setup.work.config.cohorts[cohort]
    run.setup.selection.take(cohort, limits.limit)
    most = limits.max_limit and min(
        limits.max_limit, run.setup.selection.origin.matched.get(cohort, limits.max_limit)
    )
    return _look(run, cohort, CohortPlan(look_sizes(limits.limit, most)))


def _look(run: Run, cohort: str, plan: CohortPlan) -> list[Task]:
    """The new work of one look. Where the traces run out, that look is the last."""
    traces = run.setup.selection.take(cohort, plan.sizes[plan.look])
    done = plan.sizes[plan.look - 1] if plan.look else 0
    if plan.look and len(traces) == done:
        plan = CohortPlan(plan.sizes[: plan.look], plan.look - 1, plan.earlier[:-1], ran_out=True)
    elif len(traces) < plan.sizes[plan.look]:
        plan = replace(plan, sizes=(*plan.sizes[: plan.look], len(traces)), ran_out=True)
    elif len(traces) == run.setup.selection.origin.matched.get(cohort):
        plan = replace(plan, ran_out=True)
    tasks = [run.setup.work.prepare(case) for cases in traces[done:] for case in cases]
    run.plans[cohort] = plan
    run.results += [task.result for task in tasks]
    return tasks


async def _run_looks(run: Run, tasks: list[Task], expected: Estimate) -> None:
    setup, progress, planned = run.setup, run.options.progress, 0
    while True:
        await _get_ready(setup, tasks, expected)
        progress.expect(planned := planned + len(tasks))
        await setup.work.finish(tasks, progress.advance)
        decision = run.evidence().decide()
        tasks = _rechecks(run, decision) or _next_look(run, decision)
        if not tasks and decision.verdict_state != "dont_ship":
            tasks = reach_rechecks(setup.work, run.results)
        if not (tasks or decision.undecided):
            return
        expected = await _estimate(setup, tasks)


def _rechecks(run: Run, decision: Decision) -> list[Task]:
    arms: defaultdict[CaseKey, list[Arm]] = defaultdict(list)
    for outcome, arm in decision.rechecks:
        arms[outcome.case].append(arm)
    work = run.setup.work
    return [work.prepare_recheck(result, arms[result.key]) for result in run.results if result.key in arms]


def _next_look(run: Run, decision: Decision) -> list[Task]:
    """A re-run may not stop at a lucky early look, short of the cases that held an earlier run back."""
    tasks, goes_on = [], run.earlier.wants_more and decision.verdict_state != "dont_ship"
    for cohort in decision.cohort_results:
        plan = run.plans[cohort.name]
        if cohort.name in decision.undecided or (goes_on and plan.can_grow):
            tasks += _look(run, cohort.name, CohortPlan(plan.sizes, plan.look + 1, cohort.looks))
    return tasks


async def _estimate(setup: Setup, tasks: Sequence[Task], *, load_all: bool = False) -> Estimate:
    work = setup.work
    judged = await work.scorer.start() if load_all or needs_scores(work, tasks) else []
    return estimate(work, tasks, judged)


async def _get_ready(
    setup: Setup, tasks: Sequence[Task], expected: Estimate, *, load_all: bool = False
) -> None:
    """Wait for imports and credentials first, so that a missing one costs nothing."""
    work, transport = setup.work, setup.engine.transport
    for model in expected.by_model:
        transport.warm(model)
    if work.config.target.kind != "builtin":
        arms = {pending.arm for task in tasks for pending in task.replays} | (
            {"candidate"} if load_all else set()
        )
        for arm in sorted(arms):
            await work.replayer.open(arm).start()
    for model in expected.by_model:
        await transport.check(model)


def _preview(run: Run, tasks: Sequence[Task], expected: Estimate) -> Iterator[str]:
    work, origin = run.setup.work, run.setup.selection.origin
    yield f"Source: {origin.description}"
    for name, plan in run.plans.items():
        matched = f" of {origin.matched[name]:,} that match" if name in origin.matched else ""
        growth = f", growing to {plan.sizes[-1]:,} while undecided" if plan.can_grow else ""
        yield f"Cohort {name}: {plan.sizes[0]:,} traces{matched}{growth}"
        small = too_small(name, plan.sizes, work.config.decision, work.config.trust_floor)
        if small and not run.options.trace_ids:
            yield f"Warning: {small.message} {small.fix}"
    if origin.unreplayable:
        yield f"Cannot be replayed: {origin.reasons}"
    if run.options.dry_run:
        yield from (f"  {trace_id}: {reason}" for trace_id, reason in list(origin.unreplayable.items())[:20])
    control = control_method(work, run.results)
    yield f"Control: {control.mode}{'' if control.verified else ' (unverified)'}. {control.description}"
    if arms_are_alike(work, [task.result.case for task in tasks]):
        yield "Warning: both arms have the same code and requests, so this run cannot Ship."
    unseen = (
        ""
        if work.config.target.kind == "builtin"
        else ", besides your runner's own calls, which we cannot see"
    )
    yield f"Estimate: {expected}{unseen}"
    if work.journal.last_finished == run.setup.signature and not expected.total.model_calls:
        return  # The same run again, which will not need more.
    if (most := at_most(work, tasks, run.plans, expected)).total.model_calls > expected.total.model_calls:
        can_grow = any(plan.can_grow for plan in run.plans.values())
        grows = "every cohort grows to its limit and " if can_grow else ""
        yield f"At most: {most}, if {grows}many cases have to be replayed again"
