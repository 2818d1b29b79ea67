"""The trust floor: the evidence without which there is no verdict, whatever the policy says."""

from collections.abc import Iterator

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.verdict.causes import with_causes
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.facts import Facts
from whatifd.verdict.observed import Failure
from whatifd.verdict.records import Finding
from whatifd.verdict.sample_size import more_traces

TOO_FEW_UNITS = "floor_too_few_units"
"""The one breach that another look can mend."""


def cohort_breach(cohort: Cohort) -> Finding | None:
    """The first limit that the cohort is below. Later ones would only be its echoes."""
    return _first(cohort, _breaches(cohort))


def control_breach(cohort: Cohort) -> Finding | None:
    """Of those limits, only the ones on how the baseline's control scores."""
    return _first(cohort, _unlike_production(cohort))


def _first(cohort: Cohort, breaches: Iterator[tuple[str, str, str]]) -> Finding | None:
    for code, message, fix in breaches:
        return Finding(code=code, severity="blocks_all", message=message, fix=fix, cohort=cohort.name)
    return None


def cache_breach(facts: Facts) -> Finding | None:
    if not facts.cache.expired_hits:
        return None
    return Finding(
        code="floor_cache_expired",
        severity="blocks_all",
        message=f"The run used {facts.cache.expired_hits:,} stored results that are over "
        f"{facts.floor.max_cache_age_days:g} days old.",
        fix="Let the run replace them.\nscorer:\n  cache_mode: auto",
    )


def _breaches(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    if not cohort.outcomes:
        other = ", or make this a regression_check" if cohort.name == "failure" else ""
        yield "floor_empty_cohort", f"The {cohort.name} cohort has no traces.", f"Give it some{other}."
    yield from _too_little_usable(cohort)
    yield from _no_room(cohort) if cohort.name == "failure" else _unlike_production(cohort)
    yield from _too_few_units(cohort)


def _too_little_usable(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    total, ratio = len(cohort.outcomes), cohort.facts.floor.min_usable_ratio
    gates = {f" on the gate {name!r}": gate.table for name, gate in cohort.gates.items()}
    for where, table in {"": cohort.table, **gates}.items():
        if (usable := int(table.usable.sum())) < ratio * total - TOLERANCE:
            message = (
                f"A verdict needs {ratio:.0%} of the {cohort.name} cohort, but only {usable:,} of its "
                f"{total:,} cases could be compared{where}."
            )
            yield "floor_too_few_usable", *with_causes(message, cohort, _makes_unusable)


def _makes_unusable(failure: Failure) -> bool:
    return failure.arm == "control" or (failure.arm == "candidate" and failure.kind == "unknown")


def _too_few_units(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    units, least = cohort.usable_units, cohort.facts.floor.min_usable_units
    if units >= least:
        return
    message = f"A verdict needs {least} independent comparisons, and the {cohort.name} cohort has {units}."
    clusters = int(cohort.clusters.max()) + 1
    if clusters >= least:
        yield TOO_FEW_UNITS, *with_causes(message, cohort, _makes_unusable)
    elif clusters < cohort.traces:
        key = cohort.facts.policy.cluster_key
        yield (
            TOO_FEW_UNITS,
            f"{message[:-1]}, since traces with the same {'session_id' if key == 'auto' else key} are one.",
            "Sample more widely. If these traces are in fact independent, set cluster_key to none.",
        )
    else:
        yield TOO_FEW_UNITS, message, more_traces(cohort.name, cohort.plan.sizes, cohort.facts)


def _unlike_production(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    table = cohort.suite.table
    with_recording = table.usable & ~np.isnan(table.recorded)
    recorded, (control, _) = table.mean(table.recorded, with_recording), table.arm_means(with_recording)
    ratio = cohort.facts.floor.min_control_ratio
    if (
        recorded
        and control is not None
        and control <= min(ratio * recorded + TOLERANCE, recorded - TOLERANCE)
    ):
        yield (
            "floor_control_unlike_production",
            f"Replayed without the change, the baseline scores {control:.2f}, against {recorded:.2f} as "
            "recorded. The replay does not resemble production.",
            "Check that the runner gets the history, prompt, model and tools that production has.",
        )
    elif table.arm_means(table.usable) in ((0, 0), (0, None)):
        yield (
            "floor_all_scores_zero",
            "Every baseline output scored 0 in both arms, so no harm could have shown.",
            "Check the scorer on an output that you know to be good.",
        )


def _no_room(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    usable, ratio = cohort.table.usable, cohort.facts.floor.min_room_ratio
    with_room, total = int((cohort.suite.scored.view.room & usable).sum()), int(usable.sum())
    if with_room < ratio * total - TOLERANCE:
        yield (
            "floor_no_room_to_improve",
            f"The scorer sees room to improve in only {with_room:,} of the failure cohort's {total:,} cases, "
            f"and a verdict needs {ratio:.0%}.",
            "Use a rubric that sees these failures, or select traces that fail under this one.",
        )
