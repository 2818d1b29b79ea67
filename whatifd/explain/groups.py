"""What broke: the cases that got worse, in a few groups."""

from collections import Counter
from collections.abc import Sequence

from whatifd.explain.records import Example, Group
from whatifd.report.data import ReportData, TraceResult
from whatifd.verdict.probe_results import ProbeResult

MOST_GROUPS = 5
_EXAMPLES = 3
_LEAST_EXCESS, _NEARLY_ALL = 0.15, 0.8
_OTHERS = "other requests"
_PROBES = {"edit": "requests near the edit to {}", "similar": "requests like {}"}


def by_kind(worse: Sequence[TraceResult], reports: Sequence[ReportData]) -> list[Group]:
    """By tag, tool and probe. Each is described by the scorer's reason for its worst case, if it gave one."""
    groups, rest = list[Group](), list(worse)
    while len(groups) < MOST_GROUPS - 1 and (kinds := _kinds(rest, reports)):
        name, members = kinds[0]
        groups.append(group_of(members, name, reason_for(members[0])))
        rest = [row for row in rest if row not in members]
    if rest:
        groups.append(group_of(rest, _OTHERS if groups else "requests of all kinds", reason_for(rest[0])))
    return groups


def name_for(rows: Sequence[TraceResult], reports: Sequence[ReportData]) -> str:
    """What nearly all of them share, in words that hold no trace content."""
    shared = (name for name, members in _kinds(rows, reports) if len(members) >= _NEARLY_ALL * len(rows))
    return next(shared, _PROBES["similar"].format(rows[0].trace_id))


def group_of(rows: Sequence[TraceResult], name: str, description: str | None) -> Group:
    examples = [Example(trace_id=row.trace_id, input=row.evidence and row.evidence.input) for row in rows]
    return Group(name=name, description=description, count=len(rows), examples=examples[:_EXAMPLES])


def reason_for(row: TraceResult) -> str | None:
    return row.evidence.candidate.reasoning if row.evidence and row.evidence.candidate else None


def _kinds(
    worse: Sequence[TraceResult], reports: Sequence[ReportData]
) -> list[tuple[str, list[TraceResult]]]:
    """The tags and tools that are commoner among these than in the sample, and then the probes that fell."""
    sample = [row for report in reports for row in report.traces]
    usual, among = (Counter(name for row in rows for name in row.slices) for rows in (sample, worse))
    excess = {
        name: count / len(worse) - usual[name] / len(sample)
        for name, count in among.items()
        if not name.startswith("metadata.")  # Its value is trace content.
    }
    names = sorted((n for n in excess if excess[n] > _LEAST_EXCESS), key=lambda n: (-round(excess[n], 2), n))
    slices = [(name, [row for row in worse if name in row.slices]) for name in names]
    fallen = (probe for report in reports for probe in report.probes if probe.state in ("harmed", "falling"))
    probes = [(_probe_name(p), [row for row in worse if row.trace_id in p.trace_ids]) for p in fallen]
    return [
        (name, rows) for name, rows in (*slices, *sorted(probes, key=lambda p: -len(p[1]))) if len(rows) > 1
    ]


def _probe_name(probe: ProbeResult) -> str:
    if probe.seed.startswith("metadata."):
        return f"one value of {probe.seed.partition(':')[0]}"
    return _PROBES.get(probe.kind, "{}").format(probe.seed)
