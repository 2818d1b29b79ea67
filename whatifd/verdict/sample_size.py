"""How many traces a verdict needs, before a run and after one."""

import math
from collections.abc import Sequence

from whatifd.stats import units_needed
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.facts import Facts
from whatifd.verdict.levels import levels_for
from whatifd.verdict.records import Finding

_MOST_GROWTH = 1000


def units_to_ship(cohort: str, sizes: Sequence[int], facts: Facts) -> int:
    """The fewest units with which the cohort could pass: all tied in the baseline, all fixed otherwise."""
    # A sample of ones is above 0 just as a sample of zeros is above -0.5.
    drop = 0.5 if cohort == "failure" else facts.policy.critical_mean_drop
    return max(
        facts.floor.min_usable_units,
        units_needed(drop, levels_for(facts.policy, sizes, rivals=facts.rivals).ship),
    )


def too_small(
    cohort: str, sizes: Sequence[int], policy: DecisionPolicy, floor: TrustFloor | None = None
) -> Finding | None:
    """A warning, to give before spending, that a cohort of `sizes[-1]` traces is too small to pass."""
    facts = Facts(policy=policy, floor=floor or TrustFloor())
    least = units_to_ship(cohort, sizes, facts)
    if sizes[-1] >= least:
        return None
    return Finding(
        code="sample_too_small",
        severity="degrades_trust",
        message=f"The {cohort} cohort needs {least} traces and has {sizes[-1]}, so it cannot pass "
        + ("even if every one is fixed." if cohort == "failure" else "unless its scores rise."),
        fix=_raise_limit(cohort, sizes, least),
        cohort=cohort,
    )


def next_look_may_help(cohort: Cohort) -> bool:
    """A revisit adds no cluster. It is of use only if there are enough to pass, or if the mean looks bad."""
    plan, rule = cohort.plan, cohort.suite.scored
    if not (plan.can_grow and plan.following(()).is_revisit):
        return plan.can_grow
    looks_bad = rule.has_cases and rule.delta.mean < -cohort.facts.policy.max_mean_drop
    return looks_bad or cohort.usable_units >= units_to_ship(cohort.name, plan.sizes, cohort.facts)


def traces_needed(cohort: Cohort) -> int | None:
    """How many traces like these would settle the cohort, or `None` if no practical number would."""
    have = cohort.traces
    unsettled, settled = have, 2 * have
    while cohort.state_at(settled / have) == "undecided":
        if settled > _MOST_GROWTH * have:
            return None
        unsettled, settled = settled, 4 * settled
    while settled - unsettled > max(1, settled // 25):
        middle = (unsettled + settled) // 2
        if cohort.state_at(middle / have) == "undecided":
            unsettled = middle
        else:
            settled = middle
    return settled


def more_traces(cohort: str, sizes: Sequence[int], facts: Facts) -> str:
    """The fix for a cohort that is too small to pass at all."""
    least = units_to_ship(cohort, sizes, facts)
    if facts.plan(cohort).ran_out:
        return f"The source has no more that match, and Ship needs {least:,}. Add traces or widen the filter."
    return (
        _raise_limit(cohort, sizes, least) if facts.has_config else f"Use at least {least:,} {cohort} traces."
    )


def _raise_limit(cohort: str, sizes: Sequence[int], least: int) -> str:
    # Twice the least leaves room for some noise.
    config = _limit(cohort, "max_limit" if len(sizes) > 1 else "limit", max([2 * least, *sizes]))
    return f"Use at least {least:,} traces, and widen the filter if it matches too few.\n{config}"


def settling_advice(cohort: Cohort, needed: int | None) -> Finding:
    """The `max_limit` that would probably settle an undecided cohort, and what it could cost."""
    facts, name = cohort.facts, cohort.name
    if needed is None:
        return Finding(
            code="more_traces_unlikely_to_help",
            severity="info",
            message=f"More {name} traces like these would not settle it.",
            fix="Mend what the other findings name, or set the limits to what you would accept.",
            cohort=name,
        )
    # New traces may lean the other way, and looks cost some power. A run stops once it is settled, so
    # a generous limit is cheap.
    limit = 10 * math.ceil(needed * 3 / 10)
    extra = limit - cohort.traces
    costs = [
        *([f"{extra * facts.calls_per_trace:,.0f} model calls"] if facts.calls_per_trace else []),
        *([f"${extra * facts.cost_per_trace_usd:,.2f}"] if facts.cost_per_trace_usd else []),
    ]
    fix = f"Run again with more {name} traces; {limit:,} would probably be enough."
    if cohort.plan.ran_out:
        fix = (
            f"The source has no more that match. Add traces or widen the filter; {limit:,} would probably do."
        )
    elif facts.has_config:
        cost = f", for up to {' and '.join(costs)} more" if costs else ""
        fix = (
            f"A max_limit of {limit} would probably settle it{cost}, if the filter matches that many. "
            f"The run stops as soon as it is settled.\n{_limit(name, 'max_limit', limit)}"
        )
    message = (
        f"About {needed:,} {name} traces in all would settle it, if they are like these {cohort.traces:,}."
    )
    return Finding(code="more_traces_needed", severity="info", message=message, fix=fix, cohort=name)


def _limit(cohort: str, key: str, traces: int) -> str:
    return f"selection:\n  {cohort}_cohort:\n    {key}: {traces}"
