"""The delta in each group of a cohort's cases, so that harm to one is not lost in the mean."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample
from whatifd.traces.trace import Trace
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.records import Finding, SliceResult

MOST_SLICES = 100


def slices_of(trace: Trace, policy: DecisionPolicy, tools: Iterable[str] | None = None) -> tuple[str, ...]:
    """The groups that a case is in. `tools` are those that its recording called; by default, the trace's."""
    if not (tools or trace.messages or trace.tags or policy.slice_key):
        return ()
    if tools is None:
        calls = (call for message in trace.messages for call in message.get("tool_calls") or ())
        tools = filter(None, (call.get("function", {}).get("name") for call in calls))
    names = [*(f"tag:{tag}" for tag in trace.tags), *(f"tool:{tool}" for tool in tools)]
    if policy.slice_key:
        key = policy.slice_key.removeprefix("metadata.")
        if trace.metadata.get(key) is not None:
            names.append(f"metadata.{key}:{trace.metadata[key]}")
    return tuple(dict.fromkeys(names))


def slice_results(cohort: Cohort) -> list[SliceResult]:
    """The largest groups that are neither tiny nor the whole cohort, worst first. They share one level."""
    samples = _samples(cohort)
    level, limit = cohort.levels.harm / max(len(samples), 1), -cohort.facts.policy.max_mean_drop - TOLERANCE
    estimates = {name: sample.estimate(level, level) for name, sample in samples.items()}
    results = [
        SliceResult(name=name, delta=delta, harmed=delta.mean < limit and delta.ci_upper < 0)
        for name, delta in estimates.items()
    ]
    return sorted(results, key=lambda result: (result.delta.mean, result.name))


def harmed_slice(cohort: Cohort, result: SliceResult) -> Finding:
    """It blocks where the fall is past `max_slice_drop`."""
    limit = cohort.facts.policy.max_slice_drop
    delta = result.delta
    return Finding(
        code="slice_harmed",
        severity="blocks_ship" if delta.mean < -limit - TOLERANCE else "degrades_trust",
        message=f"The {delta.count:,} {cohort.name} cases in {result.name} moved by {delta.mean:+.3f} "
        "(interval "
        f"{delta.ci_lower:+.3f} to {delta.ci_upper:+.3f}), which the cohort's mean hides.",
        fix=f"Read these cases, and mend the change. A fall past decision.max_slice_drop ({limit:g}) "
        "cannot Ship.",
        cohort=cohort.name,
    )


def _samples(cohort: Cohort) -> dict[str, Sample]:
    members = defaultdict(list)
    view = cohort.suite.scored.view
    scored = np.flatnonzero(view.cases).tolist()
    for index in scored:
        for name in cohort.outcomes[index].slices:
            members[name].append(index)
    least = cohort.facts.floor.min_usable_units
    groups = {name: np.unique(cases) for name, cases in members.items() if len(cases) >= least}
    samples: dict[str, Sample] = {}
    for name in sorted(groups, key=lambda name: (-len(groups[name]), name)):
        cases = groups[name]
        if len(samples) < MOST_SLICES and len(cases) < len(scored):
            units, clusters = np.unique(cohort.clusters[cases], return_inverse=True)
            if len(units) >= least:
                samples[name] = Sample.of(view.delta[cases], clusters, cohort.table.weights[cases])
    return samples
