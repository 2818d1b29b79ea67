"""The looks that a cohort is planned to take."""

from dataclasses import replace

from whatifd.stats import look_sizes
from whatifd.verdict.facts import CohortPlan, Facts
from whatifd.verdict.sample_size import units_to_ship

MOST_VISITS = 4
"""A revisit brings each trace up to this many turns or repeats, within `max_limit`."""


def plan_for(cohort: str, limit: int, max_limit: int | None, matched: int | None, facts: Facts) -> CohortPlan:
    """Each look takes a share of the error budget. So a small source gets few, and the last revisits it."""
    if max_limit is None or matched is None or matched >= max_limit:
        return CohortPlan(look_sizes(limit, max_limit))
    sizes = [min(limit, matched)]
    while sizes[-1] < matched:
        sizes.append(2 * sizes[-1] if 2.5 * sizes[-1] <= matched else matched)
    plan = with_revisit(cohort, CohortPlan(tuple(sizes)), max_limit, facts)
    return plan if plan.has_revisit else CohortPlan(look_sizes(limit, matched))


def with_revisit(cohort: str, plan: CohortPlan, max_limit: int | None, facts: Facts) -> CohortPlan:
    """For a plan that takes every trace. It gets none where the traces could not pass with a look more."""
    traces = plan.sizes[-1]
    if max_limit is None or not 0 < 2 * traces <= max_limit:
        return plan
    sizes = (*plan.sizes, min(MOST_VISITS * traces, max_limit))
    return (
        replace(plan, sizes=sizes, has_revisit=True)
        if traces >= units_to_ship(cohort, sizes, facts)
        else plan
    )
