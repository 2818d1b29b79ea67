"""What every format of a comparison says, as plain text."""

import yaml

from whatifd.compare.records import CandidateResult, CompareData, Figures
from whatifd.report.text import count, interval, signed
from whatifd.report.wording import VERDICTS, Table, dollars

_STATES = {
    "unfinished": "Not run to the end",
    "set_aside": "Fell, not run to the end",
    "failed": "Could not run",
    "no_price": "No price",
    "unchanged": "Same as today",
}


def summary_of(report: CompareData) -> str:
    if not (chosen := report.chosen):
        if report.verdict_state == "dont_ship":
            return "Every candidate does harm."
        if any(finding.blocks for finding in report.findings):
            return "The comparison stopped before it had a choice."
        if any(row.verdict_state == "ship" for row in report.candidates):
            return "No candidate with a known cost is shown to pass."
        return "No candidate could be compared." if report.failed_to_run else "No candidate is shown to pass."
    parts = [f"{chosen.name} is the {report.choose} candidate that passes."]
    if report.expected_delta is not None:
        parts.append(f"Expect a delta of about {signed(report.expected_delta)}, after allowing for luck.")
    if report.ties:
        parts.append(f"It cannot be told apart from {', '.join(report.ties)}.")
    if chosen.saving is not None and round(chosen.saving, 2):
        parts.append(
            f"It costs {abs(chosen.saving):.0%} {'less' if chosen.saving > 0 else 'more'} than today."
        )
    return " ".join(parts)


def verdict(row: CandidateResult) -> str:
    return _STATES.get(row.state) or VERDICTS[row.verdict_state]


def ranked(report: CompareData) -> list[CandidateResult]:
    """In the order of the goal. Those with no figure for it come last."""

    def place(row: CandidateResult) -> tuple[bool, float]:
        delta = quality(row)[0]
        figures = {
            "cheapest": row.cost_per_1000_usd,
            "fastest": row.latency_median_s,
            "best": delta and -delta,
        }
        return figures[report.choose] is None, figures[report.choose] or 0

    return sorted(report.candidates, key=place)


def quality(row: CandidateResult) -> tuple[float | None, float | None, float | None]:
    """The delta that `best` goes by, with its bounds."""
    if fixed := row.failure_delta:
        return fixed.mean, fixed.ci_lower, fixed.ci_upper
    return row.mean_delta, row.ci_lower, row.ci_upper


def table(report: CompareData) -> Table:
    """Today's agent, and then a row for each of `ranked`."""
    is_rescue = report.runtime.experiment_shape == "failure_rescue"
    rescue = ["On failures"] if is_rescue else []
    header = [
        "Candidate",
        "Verdict",
        "Traces",
        *rescue,
        "Delta",
        "Interval",
        "Cost/1,000",
        "Saving",
        "p50",
        "p95",
    ]
    rows = [["today", *[""] * (4 + len(rescue)), *_use(report.today, "")]]
    for row in ranked(report):
        saving = "-" if row.saving is None else f"{round(100 * row.saving)}%"
        rows.append(
            [
                row.name,
                verdict(row) + (", chosen" if row.name == report.choice else ""),
                f"{row.traces:,}",
                *([signed(row.failure_delta.mean if row.failure_delta else None)] if is_rescue else []),
                signed(row.mean_delta),
                interval(row.ci_lower, row.ci_upper),
                *_use(row, saving),
            ]
        )
    return Table(header, rows, "ll" + "r" * (len(header) - 2))


def _use(figures: Figures, saving: str) -> list[str]:
    cost = "-" if figures.cost_per_1000_usd is None else dollars(figures.cost_per_1000_usd)
    times = (
        "-" if each is None else f"{each:.2f} s" for each in (figures.latency_median_s, figures.latency_p95_s)
    )
    return [cost, saving, *times]


def explained(report: CompareData) -> list[CandidateResult]:
    """The rows whose reason is worth a line: all but those that were only outrun."""
    return [row for row in ranked(report) if row.state != "unfinished"]


def unfinished(report: CompareData) -> str:
    rows = [row for row in ranked(report) if row.state == "unfinished"]
    if not (rows and report.choice):
        return ""
    names = ", ".join(row.name for row in rows)
    return f"Outrun by the choice, and so not known to pass: {names}. Add --all for a verdict on each."


def change_block(report: CompareData) -> str:
    """The choice's, as YAML."""
    block = report.chosen and {"change": report.chosen.change}
    return yaml.safe_dump(block, sort_keys=False, allow_unicode=True, width=100).rstrip() if block else ""


def cost(report: CompareData) -> str:
    spend = report.spend
    price = "cost unknown" if spend.cost_usd is None else dollars(spend.cost_usd)
    spent = f"{count(spend.model_calls, 'model call')}, {price}." if spend.model_calls else "No model calls."
    return spent + (f" Not counted: {spend.unseen}." if spend.unseen else "")
