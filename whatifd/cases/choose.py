"""Which turns to save: those of a run's cases, or those that a source holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from whatifd.base.estimate import TOLERANCE
from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.errors import SourceError
from whatifd.replay.cases import cases_of
from whatifd.report.data import ReportData, TraceResult
from whatifd.report.privacy import excerpt
from whatifd.report.wording import movement
from whatifd.traces.adapters import fetch_traces
from whatifd.traces.matching import OWN_SCORE_PREFIX
from whatifd.traces.trace import FAILING_BELOW, MUST_PASS, Trace
from whatifd.traces.turns import replayable_turns, turns_with_text
from whatifd.verdict.outcome import case_label


@dataclass(frozen=True)
class Turn:
    """A turn by its number, or `None` for the whole conversation. `tags` are added to the trace's."""

    trace: Trace
    number: int | None
    tags: Sequence[str] = ()

    @property
    def name(self) -> str:
        return case_label(self.trace.trace_id, self.number, None)


def got_worse(report: ReportData) -> list[TraceResult]:
    """The cases that scored lower with the change, in all or on a gate, or whose replay broke more often."""
    epsilon = report.decision_policy.practical_delta_epsilon
    gates = {metric.name for cohort in report.cohort_results for metric in cohort.metrics if metric.gate}
    broken = Counter(
        ((failure.trace_id, failure.turn, failure.step), failure.arm)
        for failure in report.all_failures
        if failure.kind == "error" or failure.code == "tool_cache_miss"
    )

    def is_worse(row: TraceResult) -> bool:
        gated = (scores for name, scores in (row.metrics or {}).items() if name in gates)
        falls = (s.control - s.candidate for s in gated if s.control is not None and s.candidate is not None)
        return (
            movement(row, epsilon) == "worse"
            or any(fall > epsilon + TOLERANCE for fall in falls)
            or broken[row.case, "candidate"] > broken[row.case, "control"]
        )

    return list(filter(is_worse, report.all_traces))


def got_fixed(report: ReportData) -> list[TraceResult]:
    """The cases that scored higher with the change, and no longer fail."""
    epsilon = report.decision_policy.practical_delta_epsilon
    better = (row for row in report.all_traces if movement(row, epsilon) == "better")
    return [row for row in better if (row.candidate or 0) >= FAILING_BELOW]


def rescued(report: ReportData) -> list[TraceResult]:
    """The cases that failed without the change, and that a run which ships has fixed."""
    fixed = got_fixed(report) if report.verdict_state == "ship" else []
    return [row for row in fixed if (row.control or 0) < FAILING_BELOW]


def turns_of_run(
    config: Config, rows: Sequence[TraceResult], must_pass: Sequence[TraceResult] = ()
) -> list[Turn]:
    """Each turn once, though it may have given a case for each step."""
    required = {(row.trace_id, row.turn) for row in must_pass}
    traces = {trace.trace_id: trace for trace in fetch_traces(config, (row.trace_id for row in rows))}
    turns = {}
    for row in rows:
        trace = traces[row.trace_id]
        number = None if config.target.fork == "conversation" else row.turn or 0
        if number is not None and not _is_as_run(trace, number, row):
            raise SourceError(
                f"{row.trace_id!r} has changed in the source since that run. Run whatifd fork again, or use "
                "the source that the run had."
            )
        turns[row.trace_id, number] = Turn(
            trace, number, [MUST_PASS] if (row.trace_id, row.turn) in required else []
        )
    return list(turns.values())


def _is_as_run(trace: Trace, turn: int, row: TraceResult) -> bool:
    if trace.why_unreplayable or turn not in replayable_turns(trace):
        return False
    asked = cases_of(trace, among=[turn])[0].input.user_message
    # A report has lost its credentials and broken characters, and may have only an excerpt.
    kept = row.evidence.input if row.evidence else asked
    return kept in (asked, excerpt(asked)) or "[credential]" in kept or "\ufffd" in kept


def turns_of_source(config: Config, traces: Iterable[Trace], filter_text: str | None) -> Iterator[Turn]:
    """The turns that a run would replay. Any turn of a failure may be the one that failed, so all count."""
    terms = parse_filter(filter_text)
    for trace in traces:
        if trace.why_unreplayable or config.target.fork == "conversation":
            yield Turn(trace, None)
            continue
        among, turns = turns_with_text(trace, terms), config.source.turns
        names = [config.selection.score_name] if config.selection.score_name else trace.scores
        low = [
            name
            for name in names
            if trace.scores.get(name, 1) < FAILING_BELOW and not name.startswith(OWN_SCORE_PREFIX)
        ]
        if turns == "one" and (low or "failure" in trace.tags):
            among, turns = among or [trace.score_turns[n] for n in low if n in trace.score_turns], "all"
        cases = cases_of(trace, turns=turns, seed=config.selection.seed, among=among)
        yield from (Turn(trace, case.turn) for case in cases)
