"""Full reports for the tests and the benchmark. Verdicts are real; the content is made up."""

import random
from datetime import UTC, datetime, timedelta

from whatifd.history import records as history
from whatifd.impact import records as impact
from whatifd.report.alignment import parting_turn
from whatifd.report.assemble import build_report
from whatifd.report.data import ArmEvidence, CallEvidence, Evidence, Spend, TurnEvidence
from whatifd.result import Report
from whatifd.types.manifest import RunManifest
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.observed import ArmStats, Failure
from whatifd.verdict.outcome import ArmScores, Missing, Outcome
from whatifd.verdict.records import Finding, Look

BROKEN = {"ship": 0, "inconclusive": 0.1, "dont_ship": 0.4}


def evidence(number, broken, note=""):
    lookup = CallEvidence(name="get_order", args=f'{{"id": {number}}}{note}', output=f'{{"days": 12}}{note}')
    policy = CallEvidence(name="get_policy", args='{"topic": "refunds"}', output="Refunds within 30 days.")
    refund = CallEvidence(name="refund", args=f'{{"id": {number}, "amount": 40}}', output="ok")
    text = f"Order {number} arrived 12 days ago, so I have refunded $40 to your card. {note}"
    good = ArmEvidence(
        text=text, tool_calls=[lookup, policy, refund], reasoning=f"Follows the policy. {note}"
    )
    bad = ArmEvidence(
        text=text.replace("refunded $40", "sent a voucher"),
        tool_calls=[lookup, refund.model_copy(update={"args": f'{{"id": {number}, "amount": 0}}'})],
        reasoning=f"The voucher is invented. {note}",
    )
    return Evidence(
        input=f"Can I send back order {number}? {note}",
        history=[("user", f"Hello. {note}"), ("assistant", "How can I help?")],
        metadata={"plan": f"pro {note}"},
        recorded=good,
        control=good,
        candidate=bad if broken else good,
    )


def full_report(verdict="dont_ship", *, size=40, note="", label="", **runtime):
    """`note` is planted in all trace content, and `label` in the ids and names that every profile shows."""
    broken = round(size * BROKEN[verdict])
    outcomes, failures = [], []
    for n in random.Random(0).sample(range(size), size):
        crashed = verdict == "dont_ship" and n == broken
        scores = ArmScores(
            recorded=1.0, control=(1.0,), candidate=(Missing.ERROR if crashed else float(n >= broken),)
        )
        trace_id = f"{label}t{n}"
        outcomes.append(
            Outcome(
                trace_id=trace_id,
                cohort="baseline",
                cluster=trace_id,
                scores=scores,
                metrics={
                    f"{label}grounded": scores,
                    "tone": ArmScores(recorded=1, control=(1,), candidate=(1,)),
                },
                slices=(f"tag:{label}{n % 2}", f"metadata.plan:{'pro' if n < size * 0.4 else 'free'} {note}"),
            )
        )
        if crashed:
            cause = {"code": "runner_exception", "summary": f"{label}KeyError at agent.py:7", "kind": "error"}
            failures.append(Failure(trace_id=trace_id, arm="candidate", stage="replay", detail=note, **cause))
    served = {f"{label}refund": {"recorded": size}}
    usage = {"replays": size, "mean_seconds": 1.2, "mean_tokens": 1500, "mean_cost_usd": 0.002}
    advice = Finding(
        code="tip", severity="info", message=f"A tip. {label}", fix="Add:\ntarget:\n  repeats: 2"
    )
    facts = Facts(
        failures=failures,
        metrics=[MetricSpec(f"{label}grounded"), MetricSpec("tone", weight=0)],
        arms=[ArmStats(arm=arm, tool_use=served, **usage) for arm in ("control", "candidate")],
        findings=[advice],
    )
    report = build_report(
        outcomes,
        facts,
        kind=Report,
        runtime=RunManifest(
            **{"experiment": f"{label}support", "config_path": "whatifd.config.yaml", **runtime}
        ),
        urls={o.trace_id: f"https://tracer.example/{o.trace_id}" for o in outcomes},
        spend=Spend(model_calls=4 * size, input_tokens=900 * size, output_tokens=90 * size, cost_usd=0.31),
    )
    traces = [
        t.model_copy(update={"evidence": evidence(t.trace_id.rpartition("t")[2], t.candidate != 1, note)})
        for t in report.traces
    ]
    return report.model_copy(update={"traces": traces})


def impact_report(note="", label=""):
    counts = impact.SeverityCounts(high=46, medium=12, low=142)
    change = impact.Change(
        component="tool", name=f"{label}cancel", kind="removed", summary="cancel is removed", severity="high"
    )
    return impact.ImpactReport(
        experiment="support",
        structural_verdict="high",
        eval_verdict="regression_likely",
        candidate_hash="0" * 32,
        baseline=impact.ImpactBaseline(source="traces", description="what the traces recorded"),
        changes=[change.model_copy(update={"counts": impact.SeverityCounts(high=46)})],
        traces_read=200,
        counts=counts,
        eval_counts=impact.EvalCounts(passing=40, failing=18),
        traces=[
            impact.TraceImpact(trace_id=f"{label}t1", severity="high", reasons=["calls cancel"], excerpt=note)
        ],
    )


def with_everything(report, note="", label=""):
    """The report with a sequential path, an impact section and a history."""
    start = datetime(2026, 12, 1, tzinfo=UTC)
    trend = [
        history.TrendPoint(
            run_id=f"run-{n}",
            started_at=start + timedelta(n),
            branch="main",
            verdict_state="ship",
            score=score,
        )
        for n, score in enumerate((0.91, 0.93, 0.9, 0.94, 0.92))
    ]
    move = {"before": 0.92, "after": 0.58, "relative": -0.37, "status": "critical"}
    changes = {"agent": "changed", "model": "same", "cases": "same", "judge": "same", "data": "unknown"}
    suite = history.Delta(
        name="suite", delta=-0.34, count=40, ci_lower=-0.5, ci_upper=-0.2, within_noise=False, **move
    )
    comparison = history.Comparison(
        before="run-4",
        after="run-5",
        changes=changes,
        suite=suite,
        cases=[history.CaseDelta(trace_id=f"{label}t1", turn=None, step=None, delta=-0.34, **move)],
        new_cases=[f"{label}t2"],
    )
    decay = history.Decay(best_run_id="run-3", count=40, comparisons=5, flagged=True, changes=changes, **move)
    cohort = report.cohort_results[0]
    first = Look(traces=20, mean_delta=-0.2, ci_lower=-0.45, ci_upper=0.05, state="undecided")
    figures = cohort.model_dump(include={"mean_delta", "ci_lower", "ci_upper", "state"})
    last = Look(traces=cohort.selected, **figures)
    return report.model_copy(
        update={
            "cohort_results": [cohort.model_copy(update={"looks": [first, last]})],
            "impact": impact_report(note, label),
            "history": history.History(score=0.58, trend=trend, comparison=comparison, decay=decay),
        }
    )


def with_candidate(report, trace_id, **fields):
    """The report with those fields changed in one trace's candidate."""

    def changed(row):
        arm = row.evidence.candidate.model_copy(update=fields)
        return row.model_copy(update={"evidence": row.evidence.model_copy(update={"candidate": arm})})

    return report.model_copy(
        update={"traces": [changed(t) if t.trace_id == trace_id else t for t in report.traces]}
    )


def talk(note=""):
    """A report of one whole conversation, in whose fourth turn the candidate asks instead of refunding."""
    start = [TurnEvidence(user=f"Question {n}. {note}", text=f"Answer {n}. {note}") for n in (1, 2, 3)]
    refund = CallEvidence(name="refund", args='{"id": 7}', output="ok")
    done = TurnEvidence(user="Refund it.", text="It is refunded.", tool_calls=[refund])
    asks = TurnEvidence(user="Refund it.", text="Is it broken?")
    later = done.model_copy(update={"user": f"Yes, in two. {note}", "is_simulated": True})
    usual = ArmEvidence(text="", turns=[*start, done])
    evidence = Evidence(
        input="Question 1.",
        recorded=usual,
        control=usual,
        candidate=ArmEvidence(text="", turns=[*start, asks, later]),
    )
    evidence = evidence.model_copy(update={"parts_at": parting_turn(evidence)})
    report = full_report("ship", size=1)
    return report.model_copy(update={"traces": [report.traces[0].model_copy(update={"evidence": evidence})]})
