"""The one verdict function: the floor, then the guards."""

from collections.abc import Sequence
from typing import get_args

from whatifd.verdict.cohort import Cohort
from whatifd.verdict.explain import explain, explain_gaps
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.fixed_set import review as fixed_set
from whatifd.verdict.floor import TOO_FEW_UNITS, cache_breach, cohort_breach
from whatifd.verdict.growth import growth_findings
from whatifd.verdict.narrow import NarrowHarm
from whatifd.verdict.outcome import CaseKey, Outcome
from whatifd.verdict.pitfalls import pitfalls
from whatifd.verdict.records import Finding, Severity, VerdictState
from whatifd.verdict.results import cohort_result
from whatifd.verdict.review import Review
from whatifd.verdict.sample_size import next_look_may_help, settling_advice, traces_needed, units_to_ship
from whatifd.verdict.slices import group_findings, slice_results

_SEVERITIES = get_args(Severity)


def decide(outcomes: Sequence[Outcome], facts: Facts) -> Decision:
    """Ship, Don't Ship or Inconclusive. The order of `outcomes` does not matter, and nothing is random.

    Outcomes of a cohort that the shape does not require are left out.
    """
    cohorts = [Cohort(name, [o for o in outcomes if o.cohort == name], facts) for name in facts.cohorts]
    is_fixed = facts.fixed_set is not None
    reviews = [fixed_set.review(c) if is_fixed and c.outcomes else _review(c) for c in cohorts]
    grown, may_have_grown = growth_findings([o for cohort in cohorts for o in cohort.outcomes], facts)
    harm = [*facts.harm, *(finding for review in reviews for finding in review.harm), *grown]
    outside = [*facts.findings, *filter(None, [cache_breach(facts)])]
    # Neither more traces nor more replays would bring a Ship, so none is advised or asked for.
    is_blocked = bool(harm) or any(finding.blocks for finding in outside)
    is_stuck = any(finding.severity == "blocks_all" for finding in outside) or not all(
        review.result.floor_passed or review.wants_more for review in reviews
    )
    rechecks = [] if is_blocked or is_stuck else [each for review in reviews for each in review.rechecks]

    findings = [*harm, *outside]
    for review in reviews:
        findings += [*review.passes, *review.others, *([] if is_blocked else review.advice)]
    findings += [*may_have_grown, *(fixed_set.set_pitfalls if is_fixed else pitfalls)(cohorts[-1])]
    if rechecks:
        message = f"{len(rechecks):,} replays must be made again before there is a verdict."
        findings.append(Finding(code="rechecks_pending", severity="blocks_ship", message=message))
    if harm and facts.advice_on_harm:
        findings.append(facts.advice_on_harm)
    findings.sort(key=lambda finding: -_SEVERITIES.index(finding.severity))

    state: VerdictState = "inconclusive" if findings[0].blocks else "ship"
    if harm and findings[0].severity != "blocks_all":
        state = "dont_ship"
    growing = [r.result.name for r in reviews if r.wants_more and not (harm and r.result.floor_passed)]
    return Decision(
        verdict_state=state,
        summary=_why_it_ships(reviews) if state == "ship" else findings[0].message,
        cohort_results=[review.result for review in reviews],
        findings=findings,
        rechecks=rechecks,
        undecided=[] if is_stuck else growing,
        repeats={} if harm or is_stuck else _repeats(reviews, may_ship=not is_blocked),
    )


def _repeats(reviews: list[Review], *, may_ship: bool) -> dict[CaseKey, int]:
    may_ship &= not any(review.is_lost for review in reviews)
    wanted = (review.repeats_to_ship if may_ship else review.repeats_to_blame for review in reviews)
    return {case: count for each in wanted for case, count in each.items()}


def _review(cohort: Cohort) -> Review:
    if breach := cohort_breach(cohort):
        curable = breach.code == TOO_FEW_UNITS
        needed = _traces_for_floor(cohort) if curable else None
        result = cohort_result(cohort, slice_results(cohort, {}), floor_passed=False, traces_needed=needed)
        wants_more = curable and cohort.plan.has_more_traces
        return Review(result=result, wants_more=wants_more, others=[breach])

    standings = cohort.open_standings or [(None, cohort.suite.standing)]
    harm, passes, others = (
        [explain(cohort, gate, standing) for gate, standing in standings if standing.state == state]
        for state in ("harmed", "passes", "undecided")
    )
    is_open = not any(standing.is_final for _, standing in standings)
    wants_more = is_open and next_look_may_help(cohort)
    ran_out = is_open and not wants_more
    needed = traces_needed(cohort) if ran_out else None
    others += filter(None, [explain_gaps(cohort)])
    narrow = NarrowHarm(cohort)
    if not harm:
        harm = group_findings(cohort, narrow.falls, "harmed")
        others += group_findings(cohort, narrow.falls, "fallen") + group_findings(
            cohort, narrow.falls, "dented"
        )
    # More traces come before more replays of a few.
    retrial = [] if wants_more else narrow.rechecks
    slices = slice_results(cohort, narrow.falls)
    return Review(
        result=cohort_result(cohort, slices, floor_passed=True, traces_needed=needed),
        wants_more=wants_more,
        harm=harm,
        passes=passes,
        others=others,
        advice=[settling_advice(cohort, needed)] if ran_out else [],
        rechecks=cohort.rechecks or retrial,
    )


def _traces_for_floor(cohort: Cohort) -> int:
    units = units_to_ship(cohort.name, cohort.plan.sizes, cohort.facts)
    return -(-units * cohort.traces // cohort.usable_units)


def _why_it_ships(reviews: list[Review]) -> str:
    first, *rest = (finding.message for review in reviews for finding in review.passes)
    return "; ".join([first.removesuffix("."), *(m[0].lower() + m[1:-1] for m in rest)]) + "."
