"""The list of an experiment's runs."""

from collections.abc import Sequence

from whatifd.history.records import RunSummary
from whatifd.history.render import percent, trend_line
from whatifd.report import text
from whatifd.report.wording import VERDICTS, dollars

_HEADER = [
    "Run",
    "Branch",
    "Commit",
    "Verdict",
    "Cases",
    "Score",
    "Move",
    "Changed",
    "Model",
    "Prompt",
    "Cost/1,000",
    "Spent",
    "",
]


def described(run: RunSummary) -> str:
    """One run in a phrase."""
    place = " at ".join(filter(None, [run.branch, run.commit and run.commit[:7]]))
    facts = [VERDICTS[run.verdict_state], f"score {_score(run)}", text.count(run.case_count, "case"), place]
    return f"{run.run_id} ({', '.join(filter(None, facts))})"


def run_lines(runs: Sequence[RunSummary], *, limit: int, pinned: str | None) -> list[str]:
    """The latest runs, each against the complete one before it on its branch, and the last one's trend."""
    rows = []
    previous: dict[str | None, RunSummary] = {}
    for run in runs:
        note = "pinned" if run.run_id == pinned else "" if run.complete else "incomplete"
        origin = [run.run_id, run.branch or "-", (run.commit or "-")[:7]]
        result = [VERDICTS[run.verdict_state], f"{run.case_count:,}", _score(run)]
        rows.append([*origin, *result, *_move(previous.get(run.branch), run), *_agent(run), note])
        if run.complete:
            previous[run.branch] = run
    shown = f"the latest {limit:,} of " if len(runs) > limit else ""
    lines = [
        text.terminal(f"{runs[0].experiment}: {shown}{text.count(len(runs), 'run')}"),
        *text.columns(_HEADER, rows[-limit:], align="llllrrrlllrr"),
    ]
    last = runs[-1]
    alike = [r for r in runs[-limit:] if r.complete and r.branch == last.branch and _judge(r) == _judge(last)]
    if len(scores := [run.score for run in alike if run.score is not None]) > 1:
        lines.append(text.terminal(trend_line(scores) + (f", on {last.branch}" if last.branch else "")))
    return lines


def _score(run: RunSummary) -> str:
    return "-" if run.score is None else f"{run.score:.3f}"


def _agent(run: RunSummary) -> list[str]:
    first, *others = run.models or ["-"]
    costs = ("-" if usd is None else dollars(usd) for usd in (run.cost_per_1000_usd, run.spent_usd))
    return [first + (f" and {len(others)} more" if others else ""), run.prompt or "-", *costs]


def _judge(run: RunSummary) -> object:
    return run.fingerprints.judge, run.fingerprints.rubric, run.weights


def _move(before: RunSummary | None, run: RunSummary) -> list[str]:
    """The relative move, which other cases or another judge would make meaningless, and what changed."""
    if before is None or not run.complete:
        return ["", ""]
    old, new = dict(before.fingerprints), dict(run.fingerprints)
    changed = [name for name in new if old[name] and new[name] and old[name] != new[name]]
    if not before.score or run.score is None or _judge(before) != _judge(run) or "cases" in changed:
        return ["-", ", ".join(changed)]
    return [percent(run.score / before.score - 1), ", ".join(changed)]
