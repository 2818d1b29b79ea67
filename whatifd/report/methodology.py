"""The disclosure of method, derived from what ran."""

from collections.abc import Iterator, Sequence

from whatifd.report.data import TraceResult
from whatifd.types.methodology import BootstrapMethod, JudgeMethod, Methodology
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.fixed_set.trial import CASES_SHARE
from whatifd.verdict.records import CohortResult

_INTERVALS = (
    "Bayesian bootstrap over clusters, with one extra observation at the far end of the range. "
    "Its quantiles are computed by saddlepoint approximation, not sampled."
)


def derive_methodology(
    facts: Facts,
    decision: Decision,
    traces: Sequence[TraceResult],
    *,
    judge: JudgeMethod | None,
    limitations: Sequence[str],
) -> Methodology:
    results = decision.cohort_results
    method = Methodology(
        cohorts=facts.cohorts,
        primary_endpoints=list(_endpoints(facts)),
        unit_of_analysis=_unit(facts, traces),
        control=facts.control,
        bootstrap=BootstrapMethod(method=_INTERVALS, seed=facts.seed, confidence=facts.policy.confidence),
        multiplicity=" ".join(dict.fromkeys(_multiplicity(facts, results))),
        judge=judge,
        causal_claim_scope=_scope(facts),
        limitations=list(dict.fromkeys([*_limitations(facts, results, traces), *limitations])),
    )
    return method if facts.fixed_set is None else _of_fixed_set(method, facts)


def _of_fixed_set(method: Methodology, facts: Facts) -> Methodology:
    made, error = list((facts.fixed_set or {}).values()) or [0], f"{(1 - facts.policy.confidence) * 100:.3g}%"
    repeats = " to ".join(map(str, sorted({min(made), max(made)})))
    each = f"every case: its mean does not reliably fall by over {facts.policy.critical_mean_drop:g}"
    rivals = f", which {facts.rivals} candidates share," if facts.rivals > 1 else ""
    fields = {
        "primary_endpoints": [each, *method.primary_endpoints],
        "unit_of_analysis": "One replay of a case, paired across the arms. "
        f"This run gave each case {repeats}. Means and intervals rest on the repeats that every case has.",
        "multiplicity": f"Each cohort has an error budget of {error} for a wrong pass{rivals} and "
        f"{error} for wrongly finding harm. Its single cases share {CASES_SHARE:.0%} of the second. "
        "Looks share both, and gates the second.",
    }
    return method.model_copy(update=fields)


def _endpoints(facts: Facts) -> Iterator[str]:
    policy = facts.policy
    if "failure" in facts.cohorts:
        yield (
            f"failure: the change improves, by more than {policy.practical_delta_epsilon:g}, at least "
            f"{policy.min_failure_improvement_ratio * 100:g}% of the cases that would have stayed broken, "
            "or beats the control on that share, net of losses"
        )
    yield (
        f"baseline: the mean falls by at most {policy.max_mean_drop:g}, a fall of "
        f"{policy.critical_mean_drop:g} is ruled out, and at most a net "
        f"{policy.max_baseline_regression_ratio * 100:g}% of cases get worse"
    )
    for gate in facts.gates:
        also = ", and no harm shows in the failure cohort" if "failure" in facts.cohorts else ""
        yield f"gate {gate}: the baseline's limits hold for this metric alone{also}"


def _unit(facts: Facts, traces: Sequence[TraceResult]) -> str:
    clusters, ids = len({(t.cohort, t.cluster) for t in traces}), len({t.trace_id for t in traces})
    unit = (
        "One trace"
        if ids == len(traces)
        else f"One turn or step of a trace ({len(traces):,} in {ids:,} traces, weighted so that each trace "
        "counts once)"
    )
    repeats = f", averaged over {facts.control.repeats} repeats" if facts.control.repeats > 1 else ""
    grouping = "Each is resampled by itself."
    if clusters < len(traces):
        grouping = f"They are resampled in {clusters:,} clusters (cluster_key: {facts.policy.cluster_key})."
    return f"{unit}, paired across the arms{repeats}. {grouping}"


def _multiplicity(facts: Facts, results: Sequence[CohortResult]) -> Iterator[str]:
    confidence = facts.policy.confidence
    error = f"{(1 - confidence) * 100:.3g}%"
    yield f"Each cohort has an error budget of {error} for a wrong pass and {error} for wrongly finding harm."
    if facts.rivals > 1:
        yield f"The {facts.rivals} candidates of the comparison share the first equally."
    if facts.gates:
        yield f"The suite score and each gate metric ({len(facts.gates)}) share the second equally."
    for result in results:
        plan = facts.plan(result.name)
        if len(plan.sizes) > 1:
            revisit = " and then at other turns and repeats of those" if plan.has_revisit else ""
            yield (
                f"The {result.name} cohort shares both among {len(plan.sizes)} planned looks, at "
                f"{', '.join(map(str, plan.trace_sizes))} traces{revisit}, and took {len(result.looks)}."
            )
        if early := sum(look.only_for_harm for look in result.looks):
            yield f"Of those, {early} had too few clusters to pass, and took no share of the first budget."
        if result.view == "C" or any(f.arm == "control" and f.kind == "error" for f in facts.failures):
            yield "Harm is also tested with errors counted as the worst score, at half the second budget."
        lower, upper = result.ci_confidence or (confidence, confidence)
        if round(upper - confidence, 9) or facts.rivals > 1:
            yield f"The {result.name} cohort's lower bound holds at {lower:.2%} and its upper at {upper:.2%}."
        if result.slices:
            yield "A cohort's slices and probes share 30% of its budget for harm."
    if len(facts.metrics) > max(1, len(facts.gates)):
        yield "Metrics that are not gates are descriptive."


def _scope(facts: Facts) -> str:
    which = "like those selected" if facts.fixed_set is None else "of this fixed set, and no others"
    if facts.control.mode == "caller":
        return "The difference between the caller's two arms, on traces like those supplied."
    if facts.control.mode in ("recorded", "baseline") or not facts.control.verified:
        return (
            f"The difference from earlier outputs, on traces {which}. It includes whatever else "
            "has changed since, and is not a measurement in production."
        )
    return (
        f"The effect of the change on this scorer's ratings of replayed turns {which}. It is not "
        "a measurement in production, where users answer back and tools are live."
    )


def _limitations(
    facts: Facts, results: Sequence[CohortResult], traces: Sequence[TraceResult]
) -> Iterator[str]:
    if not facts.control.verified:
        yield "The control is not known to lack the change, so Ship also needs a pass against the recordings."
    elif facts.control.mode == "recorded":
        yield "The recordings are the control, which takes the agent to be deterministic."
    for result in results:
        if skipped := result.recordings_skipped:
            yield (
                f"The judge skipped {skipped:,} of the {result.name} cohort's recordings, where both arms "
                "scored so high that no score of the recording could change the verdict. To score them all, "
                "set scorer.judge_recordings to always."
            )
        if missing := result.selected - result.scored:
            known = sum(t.delta for t in traces if t.cohort == result.name and t.delta is not None)
            yield (
                f"{missing:,} of the {result.name} cohort's {result.selected:,} cases lack a score in an "
                "arm. The change's gaps count against it, unless the control has as many of the same "
                "cause. If every gap hid the "
                f"worst, the mean delta would be {(known - missing) / result.selected:+.3f}."
            )
    scores = facts.production_scores.get("baseline")
    if scores and min(scores) >= 0.5:
        yield (
            "The baseline holds only traces that scored well, so it shows a change's losses and few of "
            "its gains. Judge a model swap on an unfiltered cohort too."
        )
