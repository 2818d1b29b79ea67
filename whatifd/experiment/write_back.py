"""Each trace's scores, sent back to its tracer."""

from whatifd.report.data import ReportData


def write_back(report: ReportData) -> None:
    from whatifd.traces.live.langfuse.write_back import write_scores

    runtime, by_trace = report.runtime, dict[tuple[str, str], list[float]]()
    for row in report.traces:
        for name, value in (("control", row.control), ("candidate", row.candidate), ("delta", row.delta)):
            if value is not None:
                by_trace.setdefault((row.trace_id, f"whatifd.{runtime.experiment}.{name}"), []).append(value)
    scores = [(trace_id, name, sum(values) / len(values)) for (trace_id, name), values in by_trace.items()]
    write_scores(scores, key=runtime.experiment, timestamp=runtime.started_at)
