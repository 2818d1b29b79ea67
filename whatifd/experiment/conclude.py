"""From a run's results to its verdict, its report and its place in history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.filter import has_term
from whatifd.config.reporting import Profile
from whatifd.errors import WhatifdError
from whatifd.experiment.checks.replays import limitations
from whatifd.experiment.checks.sample import impact_findings
from whatifd.experiment.evidence import replays_of, with_evidence
from whatifd.experiment.options import ForkResult
from whatifd.experiment.state import Run
from whatifd.impact.records import ImpactReport
from whatifd.models.call import Request
from whatifd.report.assemble import build_report
from whatifd.report.data import Spend
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import keep_report
from whatifd.result import Report
from whatifd.scoring.identity import judge_method
from whatifd.types.manifest import RunManifest
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Decision, Facts


def conclude(run: Run, profile: Profile, *, seconds: float) -> ForkResult:
    setup, work = run.setup, run.setup.work
    config, origin = work.config, setup.selection.origin
    is_complete = not (run.stop or run.options.from_report)
    runtime, evidence, impact = _runtime(run, seconds), run.evidence(), run.impact
    suite, outcomes, facts = evidence.suite, evidence.outcomes, evidence.facts
    history = None
    if not (run.stop or run.options.trace_ids):
        is_rejudged = bool(work.baseline and work.baseline.is_rejudged)
        undrawn = [name for name, plan in run.plans.items() if not plan.ran_out]
        history, findings = setup.history.compare(outcomes, runtime, rejudged=is_rejudged, undrawn=undrawn)
        facts = replace(facts, findings=[*facts.findings, *findings])
    if impact:
        facts = replace(facts, findings=[*facts.findings, *impact_findings(config, impact)])
    decision = decide(evidence.judged, facts)
    calls_judge = any(
        g.usage.model_calls for r in run.results for _, a in r.attempts() for g in a.grades.values()
    )
    report = build_report(
        outcomes,
        facts,
        kind=Report,
        runtime=runtime,
        decision=_only_the_cause(decision, facts) if run.stop else decision,
        judge=judge_method(config, runtime.fingerprints, was_called=calls_judge),
        limitations=[
            *limitations(work, origin, run.results),
            *_share_of_traffic(config, impact, origin.matched),
            *_acknowledgment(config, profile),
        ],
        urls={result.case.trace.trace_id: url for result in run.results if (url := result.case.trace.url)},
        spend=_spend(run),
    )
    rows = [with_evidence(row, result, suite) for row, result in zip(report.traces, run.results, strict=True)]
    report = report.model_copy(update={"traces": rows, "history": history, "impact": impact})
    if not run.stop:
        with _or_warn(run):
            run.earlier.record(decision.verdict_state, evidence.own, run.results)
    with _or_warn(run):
        keep_report(config.folder, report)
    with _or_warn(run):
        setup.history.record(report, complete=is_complete)
    if config.reporting.write_scores and is_complete:
        with _or_warn(run):
            _write_scores(report)

    def delivered() -> None:
        if not (run.stop or _may_resume(run, decision)):
            with _or_warn(run):
                work.journal.finish(setup.signature)

    return ForkResult(
        report=apply_profile(report, profile), stopped=run.stop is not None, delivered=delivered
    )


@contextmanager
def _or_warn(run: Run) -> Iterator[None]:
    """The verdict stands, and has been paid for, even where it cannot be kept."""
    try:
        yield
    except WhatifdError as error:
        run.options.progress.note(f"Warning: {error}")


def _may_resume(run: Run, decision: Decision) -> bool:
    """A run that is unsettled with results lost to an outage has work left."""
    attempts = (attempt for result in run.results for _, attempt in result.attempts(with_rechecks=True))
    return decision.verdict_state == "inconclusive" and any(attempt.is_lost for attempt in attempts)


def _only_the_cause(decision: Decision, facts: Facts) -> Decision:
    """A stopped run's gaps are not the change's doing, and its sample was not too small."""
    cohorts = [
        c.model_copy(update={"state": "undecided", "traces_needed": None}) for c in decision.cohort_results
    ]
    return replace(decision, findings=list(facts.findings), cohort_results=cohorts)


def _runtime(run: Run, seconds: float) -> RunManifest:
    work, runtime = run.setup.work, run.setup.runtime
    cases = sorted(
        (result.case for result in run.results), key=lambda c: (c.trace.trace_id, c.turn, c.step or 0)
    )
    jobs = [work.job(case, "candidate") for case in cases]
    change = work.config.change
    files = [file.read_bytes() for file in (change.system_prompt_file, change.tools_file) if file]
    code = None if isinstance(jobs[0], Request) else work.keys.agent_code
    fingerprints = {
        "agent": digest(
            code, change.model_dump(exclude={"model", "system_prompt_file", "tools_file"}), files
        ),
        "model": digest(models) if (models := sorted({job.model for job in jobs if job.model})) else None,
        "cases": digest([(c.input, c.turn, c.step, c.trace.expected) for c in cases]),
        "data": digest([case.recorded_calls for case in cases]),
    }
    return runtime.model_copy(
        update={
            "seconds": round(seconds, 2),
            "source": run.setup.selection.origin.description,
            "fingerprints": runtime.fingerprints.model_copy(update=fingerprints),
        }
    )


def _spend(run: Run) -> Spend:
    work, unseen = run.setup.work, []
    if work.config.target.kind != "builtin" and not any(
        r.usage for r in replays_of(run.results, "candidate")
    ):
        unseen.append("the runner's own calls, since it reports no usage")
    if any(metric.score_fn for metric in work.metrics):
        unseen.append("any that a score_fn makes with a client of its own")
    spent = work.budget.spent
    return Spend(
        model_calls=spent.model_calls,
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost_usd=spent.cost_usd and round(spent.cost_usd, 8),
        unseen="; ".join(unseen) or None,
    )


def _share_of_traffic(config: Config, impact: ImpactReport | None, matched: dict[str, int]) -> list[str]:
    affected = sum(
        matched.get(name, 0) for name, c in config.cohorts.items() if has_term(c.filter, "affected")
    )
    if not (impact and affected and impact.traces_read):
        return []
    return [
        f"The verdict covers only the share of traffic that the change touches: {affected:,} of "
        f"{impact.traces_read:,} traces ({affected / impact.traces_read:.0%})."
    ]


def _acknowledgment(config: Config, profile: Profile) -> list[str]:
    if profile != "forensic" or not (given := config.reporting.forensic_acknowledgment):
        return []
    return [
        f"This report holds all trace content, as {given.accepted_by} accepted on "
        f"{given.accepted_at}: {given.reason}"
    ]


def _write_scores(report: Report) -> None:
    from whatifd.traces.live.langfuse.write_back import write_scores

    runtime, by_trace = report.runtime, dict[tuple[str, str], list[float]]()
    for row in report.traces:
        for name, value in (("control", row.control), ("candidate", row.candidate), ("delta", row.delta)):
            if value is not None:
                by_trace.setdefault((row.trace_id, f"whatifd.{runtime.experiment}.{name}"), []).append(value)
    scores = [(trace_id, name, sum(values) / len(values)) for (trace_id, name), values in by_trace.items()]
    write_scores(scores, key=runtime.experiment, timestamp=runtime.started_at)
