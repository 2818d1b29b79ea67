"""The slices that a case is in, and what the report says of the groups that fell."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from whatifd.stats import Sample
from whatifd.traces.slices import slice_names
from whatifd.traces.trace import Trace
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.narrow import Fall, GroupState
from whatifd.verdict.records import Finding, SliceResult

MOST_SLICES = 100
"""That a report lists. All are tested."""

_MOST_FINDINGS = 10


def slices_of(trace: Trace, policy: DecisionPolicy, tools: Iterable[str] | None = None) -> tuple[str, ...]:
    """The groups that a case is in. `tools` are those that its recording called; by default, the trace's."""
    if not (tools or trace.messages or policy.slice_key):
        return _of_tags(*map(str, trace.tags))
    if tools is None:
        calls = (call for message in trace.messages for call in message.get("tool_calls") or ())
        tools = filter(None, (call.get("function", {}).get("name") for call in calls))
    key = policy.slice_key and policy.slice_key.removeprefix("metadata.")
    return slice_names(trace.tags, tools, key, key and trace.metadata.get(key))


@lru_cache(maxsize=1024)
def _of_tags(*tags: str) -> tuple[str, ...]:
    return slice_names(tags, (), None, None)


def slice_results(cohort: Cohort, falls: Mapping[str, Fall]) -> list[SliceResult]:
    """The slices that fell, and the largest others that are not tiny, worst first."""
    if not cohort.groups:
        return []
    deltas, least = cohort.table.errors_as_worst().deltas, cohort.facts.floor.min_usable_units
    with_gaps = cohort.table.gaps_as_worst().deltas if falls else deltas
    largest = sorted(cohort.groups, key=lambda name: -len(cohort.groups[name]))
    samples: dict[str, Sample] = {}
    for name in dict.fromkeys([*_gravest_first(falls), *largest]):
        rows = np.array(cohort.groups[name])
        if len(samples) == MOST_SLICES or (name not in falls and len(rows) < least):
            break
        values = with_gaps if name in falls and np.isnan(deltas[rows]).all() else deltas
        rows = rows[~np.isnan(values[rows])]
        units, clusters = np.unique(cohort.clusters[rows], return_inverse=True)
        if name not in cohort.facts.reached and len(units) >= (1 if name in falls else least):
            samples[name] = Sample.of(values[rows], clusters, cohort.table.weights[rows])
    level, states = cohort.levels.harm / max(len(samples), 1), {n: fall.state for n, fall in falls.items()}
    results = [
        SliceResult(
            name=name,
            delta=sample.estimate(level, level),
            harmed=states.get(name) in ("harmed", "dented"),
            suspect=states.get(name) in ("suspect", "pending", "fallen"),
        )
        for name, sample in samples.items()
    ]
    return sorted(results, key=lambda result: (result.delta.mean, result.name))


def group_findings(cohort: Cohort, falls: Mapping[str, Fall], state: GroupState) -> list[Finding]:
    """One for each of the first groups in that state."""
    names = [name for name in _gravest_first(falls)[:_MOST_FINDINGS] if falls[name].state == state]
    return [
        (_reached if name in cohort.facts.reached else _slice)(cohort, name, falls[name]) for name in names
    ]


def _gravest_first(falls: Mapping[str, Fall]) -> list[str]:
    return sorted(falls, key=lambda name: (-falls[name].gravity, -falls[name].drop, name))


def _moved(fall: Fall) -> str:
    return f"moved by {-fall.drop:+.3f}" + ("" if fall.gate is None else f" on the gate {fall.gate!r}")


def _slice(cohort: Cohort, name: str, fall: Fall) -> Finding:
    moved = f"The {len(cohort.groups[name]):,} {cohort.name} cases in {name} {_moved(fall)}"
    limit = f"decision.max_slice_drop ({cohort.facts.policy.max_slice_drop:g})"
    if fall.state == "fallen":
        return Finding(
            code="slice_suspect",
            severity="blocks_ship",
            message=f"{moved}, at worst. That is far more than the other cases moved, but is not proof of "
            "harm.",
            fix=f"Read these cases, and run more like them. A fall within {limit} can Ship.",
            cohort=cohort.name,
        )
    is_confirmed = cohort.name == "baseline" and cohort.facts.probed_slices.get(name) == "confirmed"
    why = "and more traces like them fell too" if is_confirmed else "which is beyond chance"
    return Finding(
        code="slice_harmed",
        severity="blocks_ship" if fall.state == "harmed" else "degrades_trust",
        message=f"{moved}, {why}. The cohort's mean hides it.",
        fix=f"Read these cases, and mend the change. A fall past {limit} is Don't Ship.",
        cohort=cohort.name,
    )


def _reached(cohort: Cohort, name: str, fall: Fall) -> Finding:
    return Finding(
        code="changed_cases_fell",
        severity="degrades_trust" if fall.state == "dented" else "blocks_ship",
        message=f"{name} reached only {len(cohort.groups[name]):,} of the {len(cohort.outcomes):,} baseline "
        f"cases, and those {_moved(fall)}, which the cohort's mean hides.",
        fix="Read them in whatifd view, and mend the change. For more evidence, narrow "
        "selection.baseline_cohort.filter to the traces that the change reaches.",
        cohort=cohort.name,
    )
