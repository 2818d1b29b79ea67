"""The one verdict function: the floor, then the guards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from whatifd.verdict.cohort import Cohort
from whatifd.verdict.explain import explain, explain_gaps
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.floor import TOO_FEW_UNITS, cache_breach, cohort_breach
from whatifd.verdict.growth import EXCEEDED, growth_findings
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.pitfalls import pitfalls
from whatifd.verdict.records import CohortResult, Finding, Severity, VerdictState
from whatifd.verdict.results import cohort_result
from whatifd.verdict.sample_size import settling_advice, traces_needed, units_to_ship
from whatifd.verdict.slices import harmed_slice

_SEVERITIES = get_args(Severity)


@dataclass(frozen=True)
class _Review:
    """What one cohort adds to the verdict. `harm` is among `findings`."""

    result: CohortResult
    findings: list[Finding]
    harm: list[Finding]
    wants_more: bool
    hopeless: bool


def decide(outcomes: Sequence[Outcome], facts: Facts) -> Decision:
    """Ship, Don't Ship or Inconclusive. The order of `outcomes` does not matter, and nothing is random.

    Outcomes of a cohort that the shape does not require are left out.
    """
    cohorts = [Cohort(name, [o for o in outcomes if o.cohort == name], facts) for name in facts.cohorts]
    reviews = [_review(cohort) for cohort in cohorts]
    outside = [*facts.harm, *facts.findings, *filter(None, [cache_breach(facts)])]
    growth = list(growth_findings([o for cohort in cohorts for o in cohort.outcomes], facts))
    harm = [
        *(f for review in reviews for f in review.harm),
        *(f for f in growth if f.code in EXCEEDED),
        *facts.harm,
    ]
    findings = [
        *outside,
        *(f for review in reviews for f in review.findings),
        *growth,
        *pitfalls(cohorts[-1]),
    ]
    stuck = any(review.hopeless for review in reviews) or any(f.severity == "blocks_all" for f in outside)
    is_blocked = harm or stuck or any(finding.severity.startswith("blocks") for finding in outside)
    rechecks = [] if is_blocked else [recheck for cohort in cohorts for recheck in cohort.rechecks]
    if rechecks:
        message = f"{len(rechecks):,} replays must be made again before there is a verdict."
        findings.append(Finding(code="rechecks_pending", severity="blocks_ship", message=message))
    if harm and facts.advice_on_harm:
        findings.append(facts.advice_on_harm)
    findings.sort(key=lambda finding: (-_SEVERITIES.index(finding.severity), finding not in harm))

    state: VerdictState = "ship"
    if findings[0].severity in ("blocks_ship", "blocks_all"):
        state = "dont_ship" if findings[0] in harm else "inconclusive"
    if harm or any(finding.severity.startswith("blocks") for finding in outside):
        # More traces would not bring a Ship, so do not advise buying them.
        findings = [finding for finding in findings if not finding.code.startswith("more_traces")]
    growing = [r.result for r in reviews if r.wants_more and not (harm and r.result.floor_passed)]
    return Decision(
        verdict_state=state,
        summary=_summary(state, findings),
        cohort_results=[review.result for review in reviews],
        findings=findings,
        rechecks=rechecks,
        undecided=[] if stuck else [result.name for result in growing],
    )


def _review(cohort: Cohort) -> _Review:
    if breach := cohort_breach(cohort):
        curable = breach.code == TOO_FEW_UNITS
        needed = _traces_for_floor(cohort) if curable else None
        result = cohort_result(cohort, floor_passed=False, traces_needed=needed)
        wants_more = curable and cohort.plan.can_grow
        return _Review(result, [breach], [], wants_more, hopeless=not wants_more)

    standings = cohort.open_standings or [(None, cohort.suite.standing)]
    findings = [explain(cohort, gate, standing) for gate, standing in standings]
    harm = [f for f, (_, standing) in zip(findings, standings, strict=True) if standing.state == "harmed"]
    is_open = not any(standing.is_final for _, standing in standings)
    ran_out = is_open and not cohort.plan.can_grow
    needed = traces_needed(cohort) if ran_out else None
    result = cohort_result(cohort, floor_passed=True, traces_needed=needed)
    findings += filter(None, [explain_gaps(cohort), settling_advice(cohort, needed) if ran_out else None])
    if not harm:
        findings += [harmed_slice(cohort, each) for each in result.slices if each.harmed]
    return _Review(result, findings, harm, is_open and cohort.plan.can_grow, hopeless=False)


def _traces_for_floor(cohort: Cohort) -> int:
    units = units_to_ship(cohort.name, cohort.plan.sizes, cohort.facts)
    return -(-units * cohort.traces // cohort.usable_units)


def _summary(state: VerdictState, findings: list[Finding]) -> str:
    if state != "ship":
        return findings[0].message
    first, *rest = (finding.message for finding in findings if finding.code == "cohort_passes")
    return "; ".join([first.removesuffix("."), *(m[0].lower() + m[1:-1] for m in rest)]) + "."
