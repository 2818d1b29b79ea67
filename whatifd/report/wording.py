"""What every format says, as plain text: labels, tables and sentences."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from whatifd.base.estimate import Estimate
from whatifd.base.home import CONFIG_NAME
from whatifd.report.data import (
    ARMS,
    ArmEvidence,
    Evidence,
    MetricScores,
    ReportData,
    TraceResult,
    TurnEvidence,
)
from whatifd.report.text import count, interval, score, signed
from whatifd.verdict.fixed_set.words import FIX_UNDONE
from whatifd.verdict.observed import ArmStats, Failure
from whatifd.verdict.outcome import Arm, CaseKey, case_label
from whatifd.verdict.probe_results import NOT_PROBED
from whatifd.verdict.records import Finding, SliceResult

VERDICTS = {"ship": "Ship", "dont_ship": "Don't Ship", "inconclusive": "Inconclusive"}
SEVERITIES = {
    "blocks_all": "No verdict",
    "blocks_ship": "Blocks",
    "degrades_trust": "Warning",
    "info": "Note",
}
SHAPES = {"failure_rescue": "failure rescue", "regression_check": "regression check"}
SKIPPED = "skipped"
_VIEWS = {"B": "missing scores counted against the change", "C": "errors counted as 0"}


class Table(NamedTuple):
    """Plain-text cells. `align` has an `l` or `r` for each column."""

    header: list[str]
    rows: list[list[str]]
    align: str


def headline(report: ReportData) -> Finding | None:
    """The finding that the summary states word for word: the gravest, where it is not a Ship."""
    return None if report.verdict_state == "ship" else next(iter(report.decision_findings), None)


def undone_fix(report: ReportData) -> str:
    """The cause and the next step of a block that no case's delta shows. Empty for any other run."""
    cause = "The change undoes an earlier fix, which the control lacks too."
    return " ".join(f"{cause} {f.message} {f.fix}" for f in report.decision_findings if f.code == FIX_UNDONE)


def remedies(report: ReportData) -> list[Finding]:
    """The findings after the headline that say how to settle an Inconclusive run, with config lines."""
    if report.verdict_state != "inconclusive":
        return []
    return [f for f in findings(report) if f.code == "more_traces_needed" or (f.blocks and fix_of(f)[1])]


def unit(report: ReportData) -> str:
    """What a row is: a `trace`, unless some trace gave several, and then a `turn` or a `step`."""
    rows = report.all_traces
    if len({row.trace_id for row in rows}) == len(rows):
        return "trace"
    return "turn" if all(row.step is None for row in rows) else "step"


def untested(report: ReportData) -> list[Finding]:
    """The findings that name what the verdict does not cover, which go right beside it."""
    return [finding for finding in findings(report) if finding.code in ("edits_not_exercised", NOT_PROBED)]


def other_findings(report: ReportData) -> list[Finding]:
    beside_verdict = untested(report)
    return [finding for finding in findings(report) if finding not in beside_verdict]


def findings(report: ReportData) -> list[Finding]:
    """The findings, the gravest first, but for those that add nothing to the summary and its fix."""
    stated, is_ship = headline(report), report.verdict_state == "ship"
    others = [
        finding
        for finding in report.decision_findings
        # A Ship's summary is made of its cohorts' passes.
        if finding is not stated and (finding.fix or not (is_ship and finding.code == "cohort_passes"))
    ]
    return sorted(others, key=lambda finding: list(SEVERITIES).index(finding.severity))


def fix_of(finding: Finding | None) -> tuple[str, str]:
    """A finding's next step, and the config lines that go with it."""
    step, _, lines = ((finding and finding.fix) or "").partition("\n")
    return step, lines.strip("\n")


def cohorts(report: ReportData) -> Table:
    rows = [
        [
            c.name,
            f"{c.scored:,}/{c.selected:,}",
            SKIPPED if c.recordings_skipped else score(c.recorded_mean),
            *map(score, (c.control_mean, c.candidate_mean)),
            signed(c.mean_delta),
            interval(c.ci_lower, c.ci_upper),
            f"{c.improved_count:,}",
            f"{c.regressed_count:,}",
            c.state if c.floor_passed else "untrusted",
        ]
        for c in report.cohort_results
    ]
    header = ["Cohort", "Scored", "Recorded", "Control", "Candidate", "Delta", "Interval", "Better", "Worse"]
    return Table([*header, "Result"], rows, "lrrrrrrrrl")


def view_notes(report: ReportData) -> list[str]:
    """Says so where a cohort's figures include traces that have no score, or are weighted."""
    views = ((c.name, _VIEWS[c.view]) for c in report.cohort_results if c.view in _VIEWS)
    notes = [f"The {name} figures have {view}." for name, view in views]
    if len({row.trace_id for row in report.traces}) < len(report.traces):
        notes.append(f"The counts are of {unit(report)}s. Means and shares count each trace once.")
    return notes


def _estimate(delta: Estimate | None) -> list[str]:
    return [signed(delta.mean), interval(delta.ci_lower, delta.ci_upper)] if delta else ["-", "-"]


def metrics(report: ReportData) -> Table:
    gates = {None: "", True: "passes", False: "does not pass"}
    rows = [
        [
            m.name,
            c.name,
            f"{m.weight:.3g}",
            score(m.control_mean),
            score(m.candidate_mean),
            *_estimate(m.delta),
            gates[m.passed],
        ]
        for c in report.cohort_results
        for m in c.metrics
    ]
    header = ["Metric", "Cohort", "Weight", "Control", "Candidate", "Delta", "Interval", "Gate"]
    return Table(header, rows, "llrrrrrl")


def slices(report: ReportData) -> Table:
    """The harmed slices first, then the largest drops."""
    pairs = [(c.name, s) for c in report.cohort_results for s in c.slices]
    pairs.sort(key=lambda pair: (not pair[1].harmed, pair[1].delta.mean))
    rows = [
        [s.name, cohort, f"{s.delta.count:,}", *_estimate(s.delta), _slice_result(s)] for cohort, s in pairs
    ]
    header = ["Slice", "Cohort", f"{unit(report).capitalize()}s", "Delta", "Interval", "Result"]
    return Table(header, rows, "llrrrl")


def _slice_result(result: SliceResult) -> str:
    return "harmed" if result.harmed else "suspect" if result.suspect else ""


def looks(report: ReportData) -> Table:
    rows = [
        [
            c.name,
            f"{look.traces:,}",
            signed(look.mean_delta),
            interval(look.ci_lower, look.ci_upper),
            look.state,
        ]
        for c in report.cohort_results
        if len(c.looks) > 1
        for look in c.looks
    ]
    return Table(["Cohort", "Traces", "Delta", "Interval", "Result"], rows, "lrrrl")


def failures(report: ReportData) -> Table:
    """Missing replays and scores, grouped by cause, the commonest first."""
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for failure in report.all_failures:
        name = case_label(failure.trace_id, failure.turn, failure.step)
        groups[failure.arm, failure.stage, cause(failure)].append(name)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    rows = [[f"{len(ids):,}", *key, ids[0]] for key, ids in ranked]
    return Table(["Missing", "Arm", "Stage", "Cause", "Example"], rows, "rllll")


def failures_by_case(report: ReportData) -> dict[CaseKey, list[Failure]]:
    by_case: dict[CaseKey, list[Failure]] = {}
    for failure in report.all_failures:
        by_case.setdefault((failure.trace_id, failure.turn, failure.step), []).append(failure)
    return by_case


def cause(failure: Failure) -> str:
    return failure.code.replace("_", " ") + (f": {failure.summary}" if failure.summary else "")


def is_miss(failure: Failure) -> bool:
    return failure.code == "tool_cache_miss"


def repeats(arm: ArmEvidence) -> str:
    """Each repeat's score, and which repeat the evidence has."""
    scores = ["no score" if each is None else score(each) for each in arm.repeats]
    if len(set(scores)) == 1:
        return f"{len(scores)} repeats, each with {scores[0]}. Shown: repeat {arm.repeat + 1}."
    return f"{len(scores)} repeats: {', '.join(scores)}. Shown: the worst, with {scores[arm.repeat]}."


def turn_counts(turns: Sequence[TurnEvidence]) -> str:
    simulated = sum(turn.is_simulated for turn in turns)
    return count(len(turns), "turn") + (f", {simulated:,} with a simulated user" if simulated else "")


def arms(report: ReportData) -> Table:
    rows = [
        [
            arm.arm,
            f"{arm.replays:,}",
            "-" if arm.mean_seconds is None else f"{arm.mean_seconds:.2f} s",
            "-" if arm.mean_tokens is None else f"{arm.mean_tokens:,.0f}",
            "-" if arm.mean_cost_usd is None else dollars(arm.mean_cost_usd),
        ]
        for arm in report.arms
    ]
    header = ["Arm", "Replays", "Mean time", "Mean tokens", "Mean cost"]
    if any(arm.mean_turns is not None for arm in report.arms):
        header += ["Mean turns", "Simulated user"]
        for row, arm in zip(rows, report.arms, strict=True):
            row.append("-" if arm.mean_turns is None else f"{arm.mean_turns:.1f}")
            row.append("-" if arm.simulated_turn_share is None else f"{arm.simulated_turn_share:.0%}")
    return Table(header, rows, "l".ljust(len(header), "r"))


def tools(report: ReportData) -> Table:
    """How each tool's calls were served in each arm."""

    def served(arm: ArmStats, tool: str) -> str:
        return ", ".join(f"{n:,} {how}" for how, n in arm.tool_use.get(tool, {}).items() if n) or "not called"

    names = sorted({tool for arm in report.arms for tool in arm.tool_use})
    header = ["Tool", *(f"Results, {arm.arm}" for arm in report.arms)]
    return Table(
        header, [[tool, *(served(arm, tool) for arm in report.arms)] for tool in names], "l" * len(header)
    )


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def cost(report: ReportData) -> str:
    """What the run spent and what it reused; empty where neither was counted."""
    parts = []
    if spend := report.spend:
        calls = count(spend.model_calls, "model call")
        price = "cost unknown" if spend.cost_usd is None else dollars(spend.cost_usd)
        tokens = count(spend.input_tokens + spend.output_tokens, "token")
        parts.append(f"{calls}, {tokens}, {price}." if spend.model_calls else "No model calls.")
        if spend.unseen:
            parts.append(f"Not counted: {spend.unseen.rstrip('.')}.")
    cache = report.cache_summary
    if reused := [
        count(n, noun) for n, noun in ((cache.replay_hits, "replay"), (cache.score_hits, "score")) if n
    ]:
        parts.append(f"Reused {' and '.join(reused)}.")
    return " ".join(parts)


def methodology(report: ReportData) -> list[tuple[str, str]]:
    """The disclosure as labelled entries, without its limitations."""
    method, control, bootstrap = report.methodology, report.methodology.control, report.methodology.bootstrap
    draws = f"; {bootstrap.draws:,} draws, seed {bootstrap.seed}" if bootstrap.draws else ""
    entries = [
        ("Question", f"A {SHAPES[report.experiment_shape]}, on: {', '.join(method.cohorts)}."),
        *(("Endpoint", endpoint) for endpoint in method.primary_endpoints),
        ("Unit", method.unit_of_analysis),
        ("Control", control.description + ("" if control.verified else " (unverified)")),
        (
            "Intervals",
            f"{bootstrap.method.rstrip('.')}{draws}. "
            f"Each one-sided bound holds at {bootstrap.confidence * 100:g}% or more.",
        ),
        ("Multiplicity", method.multiplicity),
    ]
    if judge := method.judge:
        checks = {
            "reliability": judge.reliability,
            "planted damage": judge.planted_damage,
            "length bias": judge.length_bias,
            "agreement with labels": judge.label_agreement,
        }
        named = {"Model": judge.model, "Rubric": judge.rubric_id}
        names = "".join(f" {label}: {name}." for label, name in named.items() if name)
        sight = {
            True: " It sees the recorded output.",
            False: " It does not see the recorded output.",
            None: "",
        }
        entries.append(("Judge", judge.description + names + sight[judge.sees_original]))
        entries.append(("Judge checks", "; ".join(f"{name}: {result}" for name, result in checks.items())))
    return [*entries, ("Scope", method.causal_claim_scope)]


def run_facts(report: ReportData) -> list[tuple[str, str]]:
    run = report.runtime
    facts = {
        "Run": run.run_id,
        "Started": f"{run.started_at:%Y-%m-%d %H:%M %Z}".strip(),
        "Took": None if run.seconds is None else f"{run.seconds:.1f} s",
        "Branch": run.branch,
        "Commit": run.commit and run.commit[:12],
        "Source": run.source,
        "Runner": run.runner,
        "Profile": report.profile,
        "whatifd": run.whatifd_version,
    }
    return [(label, value) for label, value in facts.items() if value]


def case_name(trace: TraceResult) -> str:
    return case_label(*trace.case)


def movement(trace: TraceResult, epsilon: float) -> str:
    """`worse`, `better`, `unchanged`, or `missing` where an arm has no score."""
    if trace.delta is None:
        return "unchanged" if trace.is_screened else "missing"
    if abs(trace.delta) <= epsilon + 1e-9:
        return "unchanged"
    return "worse" if trace.delta < 0 else "better"


def loss(trace: TraceResult) -> float:
    """Sorts the worst trace first. A candidate with no score ranks as if it scored 0."""
    return trace.delta if trace.delta is not None else -(trace.control or 0) - 1e-6


def worst_traces(report: ReportData) -> list[TraceResult]:
    """The traces that got worse, or that only the control finished, the worst first.

    Those of a probe that blocked the change lead.
    """
    blocking = {name for p in report.probes if p.state in ("harmed", "falling") for name in p.trace_ids}
    epsilon = report.decision_policy.practical_delta_epsilon
    worse = (trace for trace in report.all_traces if loss(trace) < -epsilon - 1e-9)
    return sorted(worse, key=lambda trace: (trace.trace_id not in blocking, loss(trace)))


def request(evidence: Evidence) -> dict[str, str]:
    """What the agent was given, by heading."""
    return {
        "Earlier messages": "\n".join(f"{role}: {text}" for role, text in evidence.history),
        "Input": evidence.input,
        "Earlier steps of this turn": "\n".join(f"{role}: {text}" for role, text in evidence.steps),
        "Metadata": "\n".join(f"{key}: {value}" for key, value in evidence.metadata.items()),
    }


def arm_score(trace: TraceResult, arm: Arm, metric: MetricScores | None = None) -> str:
    """A case's score in one arm, on the suite or on one of its metrics."""
    return SKIPPED if arm == "recorded" and trace.recording_skipped else score(getattr(metric or trace, arm))


def traces(rows: list[TraceResult]) -> Table:
    cells = [[case_name(t), t.cohort, *(arm_score(t, arm) for arm in ARMS), signed(t.delta)] for t in rows]
    return Table(["Trace", "Cohort", "Recorded", "Control", "Candidate", "Delta"], cells, "llrrrr")


def command(report: ReportData, verb: str, *arguments: str) -> str:
    """A whatifd command line for this report's config."""
    config = report.runtime.config_path
    named = ["-c", config] if config and config != CONFIG_NAME else []
    return shlex.join(["whatifd", verb, *named, *arguments])
