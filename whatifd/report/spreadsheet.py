"""Each trace's scores as CSV."""

import csv
import io

from whatifd.report import wording
from whatifd.report.data import ARMS, ReportData
from whatifd.report.text import visible

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def render(report: ReportData) -> str:
    """One row for each case, in the report's order. It holds no trace content under any profile."""
    metrics = list(dict.fromkeys(name for trace in report.traces for name in trace.metrics or ()))
    causes = wording.failures_by_case(report)
    epsilon = report.decision_policy.practical_delta_epsilon
    output = io.StringIO()
    # Quoted, so that a spreadsheet set to split on semicolons cannot start a cell inside the text.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    header = ["trace_id", "cohort", "turn", "step", *ARMS, "delta", "movement", "failures", "url"]
    writer.writerow(header + [_inert(f"{name}.{arm}") for name in metrics for arm in ARMS])
    for trace in report.traces:
        failures = " ".join(f"{f.arm}:{f.code}" for f in causes.get(trace.case, ()))
        scores = trace.metrics or {}
        writer.writerow(
            [
                *(_inert(trace.trace_id), _inert(trace.cohort), trace.turn, trace.step),
                *(trace.recorded, trace.control, trace.candidate, trace.delta),
                *(wording.movement(trace, epsilon), failures, _inert(trace.url or "")),
                *(getattr(scores.get(name), arm, None) for name in metrics for arm in ARMS),
            ]
        )
    return output.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    return f"'{visible(text)}" if text.lstrip().startswith(_FORMULA_STARTS) else visible(text)
