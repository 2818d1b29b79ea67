"""One trace's outputs, tool calls and grades, for the terminal."""

import re
from difflib import SequenceMatcher

from click import style

from whatifd.report import wording
from whatifd.report.alignment import in_key_order
from whatifd.report.data import ARMS, ArmEvidence, Evidence, ReportData, TraceResult
from whatifd.report.shown_calls import call_lines
from whatifd.report.shown_turns import turn_lines
from whatifd.report.terminal import tabulated, wrapped
from whatifd.report.text import signed, terminal
from whatifd.verdict.observed import Failure
from whatifd.verdict.outcome import Arm

_MOST_WORDS = 5000


def trace_lines(report: ReportData, trace: TraceResult) -> list[str]:
    """All that the report holds on one case."""
    movement = wording.movement(trace, report.decision_policy.practical_delta_epsilon)
    title = f"{wording.case_name(trace)}: {movement}, delta {signed(trace.delta)}"
    lines = [_heading(title), *wrapped(f"{trace.cohort} cohort, run {report.runtime.run_id}")]
    lines += wrapped(trace.url) if trace.url else []
    evidence = trace.evidence and in_key_order(trace.evidence)
    failures = wording.failures_by_case(report).get(trace.case, [])
    if evidence:
        for title, text in wording.request(evidence).items():
            lines += _section(title, text)
    for arm in ARMS:
        lines += _arm(trace, arm, failures)
    if evidence:
        is_conversation = any(arm.turns for arm in evidence.arms.values())
        lines += ["", *turn_lines(evidence)] if is_conversation else _difference(evidence)
        calls = call_lines(evidence, {failure.arm for failure in failures if wording.is_miss(failure)})
        lines += ["", _heading("Tool calls"), *calls] if calls else []
    rows = [
        [name, *(wording.arm_score(trace, arm, scores) for arm in ARMS)]
        for name, scores in (trace.metrics or {}).items()
    ]
    metrics = tabulated(
        wording.Table(["Metric", "Recorded", "Control", "Candidate"], rows, "lrrr"), limit=None
    )
    return lines + (["", *metrics] if metrics else [])


def _heading(title: str) -> str:
    return style(terminal(title), bold=True)


def _section(title: str, text: str) -> list[str]:
    return ["", _heading(title), *wrapped(text, "  ")] if text else []


def _arm(trace: TraceResult, arm: Arm, failures: list[Failure]) -> list[str]:
    output = trace.evidence.arms.get(arm) if trace.evidence else None
    title, parts = f"{arm.capitalize()}: {wording.arm_score(trace, arm)}", [_answer(output)] if output else []
    if arm == "recorded" and trace.recording_skipped:
        title += " by the judge, since both arms scored high"
    if output and output.repeats:
        title += f", the mean of {wording.repeats(output)}"
    if output and output.reasoning:
        parts.append(f"Judge: {output.reasoning}")
    for failure in dict.fromkeys(failure for failure in failures if failure.arm == arm):
        parts += filter(None, [f"Missing: {wording.cause(failure)}", failure.detail])
    return _section(title, "\n".join(parts) or "(no output)")


def _answer(output: ArmEvidence) -> str:
    if output.turns:
        return wording.turn_counts(output.turns)
    return output.text or ("(stopped before an answer)" if output.partial else "(no text)")


def _difference(evidence: Evidence) -> list[str]:
    """A word diff, marked as git marks one."""
    name, other = evidence.reference, evidence.arms.get(evidence.reference)
    if not other or not evidence.candidate or (evidence.candidate.partial and not evidence.candidate.text):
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
