"""One trace's outputs, tool calls and grades, for the terminal."""

import re
from difflib import SequenceMatcher

from click import style

from whatifd.report import wording
from whatifd.report.alignment import aligned_calls
from whatifd.report.data import ARMS, Evidence, ReportData, TraceResult
from whatifd.report.terminal import tabulated, wrapped
from whatifd.report.text import score, signed, terminal
from whatifd.verdict.outcome import Arm

_MOST_WORDS = 5000


def trace_lines(report: ReportData, trace: TraceResult) -> list[str]:
    """All that the report holds on one case."""
    movement = wording.movement(trace, report.decision_policy.practical_delta_epsilon)
    title = f"{wording.case_name(trace)}: {movement}, delta {signed(trace.delta)}"
    lines = [_heading(title), *wrapped(f"{trace.cohort} cohort, run {report.runtime.run_id}")]
    lines += wrapped(trace.url) if trace.url else []
    evidence = trace.evidence
    if evidence:
        for title, text in wording.request(evidence).items():
            lines += _section(title, text)
    for arm in ARMS:
        lines += _arm(report, trace, arm)
    if evidence:
        lines += _difference(evidence) + _calls(evidence)
    rows = [[name, *(score(getattr(s, arm)) for arm in ARMS)] for name, s in (trace.metrics or {}).items()]
    metrics = tabulated(
        wording.Table(["Metric", "Recorded", "Control", "Candidate"], rows, "lrrr"), limit=None
    )
    return lines + (["", *metrics] if metrics else [])


def _heading(title: str) -> str:
    return style(terminal(title), bold=True)


def _section(title: str, text: str) -> list[str]:
    return ["", _heading(title), *wrapped(text, "  ")] if text else []


def _arm(report: ReportData, trace: TraceResult, arm: Arm) -> list[str]:
    output = trace.evidence.arms.get(arm) if trace.evidence else None
    parts = [output.text or "(no text)"] if output else []
    if output and output.reasoning:
        parts.append(f"Judge: {output.reasoning}")
    for failure in wording.failures_by_case(report).get(trace.case, ()):
        if failure.arm == arm:
            parts += filter(None, [f"Missing: {wording.cause(failure)}", failure.detail])
    return _section(f"{arm.capitalize()}: {score(getattr(trace, arm))}", "\n".join(parts) or "(no output)")


def _difference(evidence: Evidence) -> list[str]:
    """A word diff, marked as git marks one."""
    name, other = ("control", evidence.control) if evidence.control else ("recorded", evidence.recorded)
    if not other or not evidence.candidate:
        return []
    before, after = other.text.split(), evidence.candidate.text.split()
    parts = []
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MOST_WORDS)
    for kind, i1, i2, j1, j2 in matcher.get_opcodes():
        old, new = " ".join(before[i1:i2]), " ".join(after[j1:j2])
        parts.append(old if kind == "equal" else (old and f"[-{old}-]") + (new and f"{{+{new}+}}"))
    text = "The same words." if before == after else " ".join(parts)
    heading, body = _heading(f"From {name} to candidate"), "\n".join(wrapped(text, "  "))
    return ["", heading, re.sub(r"(?s)\[-.*?-\]|\{\+.*?\+\}", _coloured, body)]


def _coloured(change: re.Match[str]) -> str:
    return style(change[0], fg="red" if change[0].startswith("[") else "green")


def _calls(evidence: Evidence) -> list[str]:
    """Each call once, with the arms that made it."""
    arms, lines = evidence.arms, []
    for number, row in enumerate(aligned_calls(evidence.arms), 1):
        variants: dict[tuple[str, str], list[str]] = {}
        for arm, index in row.items():
            call = arms[arm].tool_calls[index]
            prefix = "error: " if call.error else ""
            result = "no result" if call.output is None else prefix + call.output
            variants.setdefault((call.args, result), []).append(arm)
        absent = ", ".join(arm for arm in arms if arm not in row)
        note = style(f" (not called by {absent})", fg="yellow") if absent else ""
        lines.append(f"  {number}. {terminal(call.name)}{note}")
        for (args, result), names in variants.items():
            lines += wrapped(f"{', '.join(names)}: {args}", "     ") + wrapped(f"-> {result}", "       ")
    return ["", _heading("Tool calls"), *lines] if lines else []
