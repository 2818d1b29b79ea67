"""From a run's results to its verdict, its report and its place in history."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.reporting import Profile
from whatifd.errors import WhatifdError
from whatifd.experiment.accepted import keep_shipped
from whatifd.experiment.checks.replays import limitations
from whatifd.experiment.evidence import failures_of, replays_of, with_evidence
from whatifd.experiment.features import Contribution, Ending
from whatifd.experiment.options import AnyReport, ForkResult
from whatifd.experiment.results import Pair
from whatifd.experiment.run import Evidence, Run
from whatifd.experiment.suite import Suite
from whatifd.experiment.write_back import write_back
from whatifd.report.assemble import build_report, probe_row
from whatifd.report.data import ReportData, Spend
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import keep_report
from whatifd.scoring.identity import judge_method
from whatifd.types.manifest import RunManifest
from whatifd.verdict.facts import Decision, Facts


def conclude(run: Run, kind: type[AnyReport], profile: Profile, *, seconds: float) -> ForkResult[AnyReport]:
    runtime, evidence = _runtime(run, seconds), run.evidence()
    ending = Ending(
        arms=run.arms,
        change=run.session.keys.change(run.arms.control, run.arms.candidate),
        pairs=evidence.pairs,
        outcomes=evidence.outcomes,
        runtime=runtime,
        is_sample=not (run.stop or run.options.trace_ids),
        undrawn=[name for name, plan in run.looks.plans.items() if not plan.ran_out],
        further_turns=run.looks.further_turns,
        matched=run.selection.origin.matched,
    )
    contributions = [feature.contribute(ending) for feature in run.features]
    findings = [*evidence.facts.findings, *(finding for each in contributions for finding in each.findings)]
    evidence = replace(evidence, facts=replace(evidence.facts, findings=findings))
    report = _report(run, kind, evidence, runtime, contributions, _acknowledgment(run.config, profile))
    for feature in run.features:
        report = feature.amend(report)
    _keep(run, report, evidence)

    def delivered() -> None:
        if run.is_kept and not (run.stop or may_resume(run, report)):
            with _or_warn(run):
                run.session.journal.finish(run.signature)

    return ForkResult(
        report=apply_profile(report, profile), stopped=run.stop is not None, delivered=delivered
    )


def _report(
    run: Run,
    kind: type[AnyReport],
    evidence: Evidence,
    runtime: RunManifest,
    contributions: Sequence[Contribution],
    last_limitations: list[str],
) -> AnyReport:
    pairs, decision = evidence.pairs, evidence.decide()
    grades = (grade for pair in pairs for _, attempt in pair.attempts() for grade in attempt.grades.values())
    judge = judge_method(
        run.config.scorer, runtime.fingerprints, was_called=any(g.usage.model_calls for g in grades)
    )
    report = build_report(
        evidence.outcomes,
        evidence.facts,
        kind=kind,
        runtime=runtime,
        decision=_only_the_cause(decision, evidence.facts) if run.stop else decision,
        judge=judge.model_copy(
            update={k: v for each in contributions for k, v in each.judge_quality.items()}
        ),
        limitations=[
            *run.selection.origin.notes,
            *(note for note in run.probes.notes if note not in run.selection.origin.notes),
            *limitations(run.session, run.arms, pairs),
            *(text for each in contributions for text in each.limitations),
            *last_limitations,
        ],
        urls={case.trace.trace_id: case.trace.url for case in run.cases if case.trace.url},
        spend=spend_of(run, pairs),
    )
    rows = [with_evidence(row, pair, evidence.suite) for row, pair in zip(report.traces, pairs, strict=True)]
    sections = {name: section for each in contributions for name, section in each.sections.items()}
    return report.model_copy(update={"traces": rows, **_probe_fields(run, pairs), **sections})


def _probe_fields(run: Run, sample: Sequence[Pair]) -> dict[str, object]:
    sampled = {pair.key for pair in sample}
    if not (pairs := [pair for pair in run.probes.pairs if pair.key not in sampled]):
        return {"probes": run.probes.results}
    suite = Suite(run.config, pairs)
    rows = [with_evidence(probe_row(suite.outcome(pair), pair.case.trace.url), pair, suite) for pair in pairs]
    return {"probes": run.probes.results, "probe_traces": rows, "probe_failures": list(failures_of(pairs))}


def _keep(run: Run, report: ReportData, evidence: Evidence) -> None:
    is_complete = run.is_checked and not (run.stop or run.options.from_report)
    if not run.stop:
        with _or_warn(run):
            run.earlier.record(
                report.verdict_state,
                evidence.own,
                evidence.pairs,
                probed=run.probes.pairs,
                by_probe=run.probes.found_a_fall,
                is_kept=run.is_kept,
            )
    if not run.is_kept:  # Its scores count all the same, or each run would be a fresh chance to pass.
        return
    with _or_warn(run):
        keep_report(run.config.folder, report)
    if is_complete and report.verdict_state == "ship" and not run.options.trace_ids:
        with _or_warn(run):
            keep_shipped(run.arms, report.runtime, evidence.outcomes)
    for feature in run.features:
        with _or_warn(run):
            feature.record(report, complete=is_complete)
    if run.config.reporting.write_scores and is_complete:
        with _or_warn(run):
            write_back(report)


@contextmanager
def _or_warn(run: Run) -> Iterator[None]:
    """The verdict stands, and has been paid for, even where it cannot be kept."""
    try:
        yield
    except WhatifdError as error:
        run.options.progress.note(f"Warning: {error}")


def may_resume(run: Run, report: ReportData) -> bool:
    """A run that is unsettled with results lost to an outage has work left."""
    attempts = (attempt for result in run.looks.results for attempt in result.attempts)
    probed = (attempt for pair in run.probes.pairs for _, attempt in pair.attempts())
    return report.verdict_state == "inconclusive" and any(each.is_lost for each in (*attempts, *probed))


def _only_the_cause(decision: Decision, facts: Facts) -> Decision:
    """A stopped run's gaps are not the change's doing, and its sample was not too small."""
    cohorts = [
        c.model_copy(update={"state": "undecided", "traces_needed": None}) for c in decision.cohort_results
    ]
    return replace(decision, findings=list(facts.findings), cohort_results=cohorts)


def _runtime(run: Run, seconds: float) -> RunManifest:
    runtime, runner, change = run.runtime, run.arms.candidate, run.config.change
    drawn = (result.case for result in run.looks.results if result.key not in run.looks.further_turns)
    cases = sorted(drawn, key=lambda case: (case.trace.trace_id, case.turn, case.step or 0))
    jobs = list(map(runner.job, cases))
    files = [file.read_bytes() for file in (change.system_prompt_file, change.tools_file) if file]
    settings = change.model_dump(exclude={"model", "system_prompt_file", "tools_file"})
    is_own = run.options.candidate or runner.variant.name != "candidate"
    edits = is_own and replace(run.arms.edits, model=None)
    fingerprints = {
        "agent": digest(run.session.keys.code(runner), edits or settings, files),
        "model": digest(models) if (models := sorted({job.model for job in jobs if job.model})) else None,
        "cases": digest([(c.input, c.turn, c.step, c.trace.expected) for c in cases]),
        "data": digest([case.recorded_calls for case in cases]),
    }
    return runtime.model_copy(
        update={
            "seconds": round(seconds, 2),
            "source": run.selection.origin.description,
            "fingerprints": runtime.fingerprints.model_copy(update=fingerprints),
        }
    )


def spend_of(run: Run, pairs: Sequence[Pair]) -> Spend:
    unseen = []
    is_seen = any(replay.usage or replay.requests for replay in replays_of(pairs, "candidate"))
    if run.arms.config.target.runs_users_code and not is_seen:
        unseen.append("the runner's own calls, since it reports no usage")
    if any(metric.score_fn for metric in run.config.scorer.all_metrics):
        unseen.append("any that a score_fn makes with a client of its own")
    spent = run.session.budget.spent
    return Spend(
        model_calls=spent.model_calls,
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost_usd=spent.cost_usd and round(spent.cost_usd, 8),
        unseen="; ".join(unseen) or None,
    )


def _acknowledgment(config: Config, profile: Profile) -> list[str]:
    if profile != "forensic" or not (given := config.reporting.forensic_acknowledgment):
        return []
    return [
        f"This report holds all trace content, as {given.accepted_by} accepted on "
        f"{given.accepted_at}: {given.reason}"
    ]
