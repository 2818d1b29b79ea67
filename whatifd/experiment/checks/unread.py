"""Outputs, and changed parts of them, that no scorer read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from math import sqrt

from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.config.target import is_repeatable, settings_of
from whatifd.contract import ReplayOutput
from whatifd.experiment.results import Pair
from whatifd.experiment.suite import Suite
from whatifd.traces.arguments import canonical
from whatifd.verdict.outcome import Missing
from whatifd.verdict.records import Finding


def unread_findings(config: Config, results: Sequence[Pair], suite: Suite) -> Iterator[Finding]:
    metrics = _counting(config)
    if blind := [metric for metric in metrics if _reads_nothing(metric, results)]:
        yield from (_blind_metric(metric, config) for metric in blind)
        return
    baseline = [result for result in results if result.case.cohort == "baseline"]  # A failure should change.
    replays = sum(len(result.candidate) for result in baseline)
    allowed = replays * config.decision.max_mean_drop
    answers = sum(
        before.text != after.text and (result.case.step is None or not after.tool_spans)
        for result, before, after in _unread("text", baseline, metrics, suite)
    )
    if answers > allowed:
        yield not_scored(f"answer in {answers:,} of {replays:,} replays", "text", config)
    if calls := _other_calls(list(_unread("tool_spans", baseline, metrics, suite)), allowed, config):
        yield not_scored(f"tool calls in {calls:,} of {replays:,} replays", "tool_spans", config)


def unread_calls(
    config: Config, results: Sequence[Pair]
) -> Iterator[tuple[Pair, ReplayOutput, ReplayOutput]]:
    return _unread("tool_spans", results, _counting(config), Suite(config, results))


def _counting(config: Config) -> list[MetricConfig]:
    """Only the metrics that bear on the verdict matter: those with a weight, and gates."""
    return [metric for metric in config.scorer.all_metrics if metric.weight or metric.gate]


def _reads_nothing(metric: MetricConfig, results: Sequence[Pair]) -> bool:
    grades = [attempt.grades.get(metric.name) for result in results for attempt in result.seen("candidate")]
    reads = [grade.read for grade in grades if grade and not grade.fault]
    return bool(reads) and all(read == [] for read in reads)


def _blind_metric(metric: MetricConfig, config: Config) -> Finding:
    fix = "Have it rate case.replayed_output, or state.output in an Inspect scorer."
    if len(config.scorer.metrics) > 1:
        fix += f" Or take it out of the verdict:\n- {{name: {metric.name}, weight: 0, gate: false}}"
    return Finding(
        code="output_not_read",
        severity="blocks_ship",
        message=f"{metric.score_fn} never read the output that it was to rate, so it could not see harm.",
        fix=fix,
    )


def _unread(
    part: str, results: Sequence[Pair], metrics: Sequence[MetricConfig], suite: Suite
) -> Iterator[tuple[Pair, ReplayOutput, ReplayOutput]]:
    """The control's and the candidate's output, where no metric read `part` and the score did not fall."""
    for result in results:
        seen = result.seen("control")
        # A recording or a baseline run stands against each of the candidate's repeats, however many.
        controls = seen if seen[0].key else cycle(seen)
        for control, candidate in zip(controls, result.seen("candidate"), strict=False):
            grades = filter(None, (candidate.grades.get(metric.name) for metric in metrics))
            if any(grade.read is None or part in grade.read for grade in grades):
                continue
            before, old, new = (
                control.output or result.case.recorded,
                suite.score(control),
                suite.score(candidate),
            )
            fell = isinstance(new, Missing) or new == 0 or (not isinstance(old, Missing) and new < old)
            if before and candidate.output and not fell:
                yield result, before, candidate.output


def _other_calls(
    pairs: Sequence[tuple[Pair, ReplayOutput, ReplayOutput]], allowed: float, config: Config
) -> int:
    """How many replays make other calls, if that is more than an agent that varies by itself would show.

    It shows as calls further from the recording than the control's, as more or less use of one tool, or
    as one argument that leaves its recorded values more often.
    """

    def beyond_chance(moves: list[int], standard_errors: float) -> int:
        up, down = sum(move > 0 for move in moves), sum(move < 0 for move in moves)
        return up if up - down > allowed and up - down >= standard_errors * sqrt(up + down) else 0

    strays, uses, novel = [], [], []
    for result, before, after in pairs:
        recorded, accepted = result.case.recorded or before, result.control[0].accepted
        if accepted and _distance(after, accepted, config) < _distance(after, recorded, config):
            before = recorded = accepted
        strays.append(_distance(after, recorded, config) - _distance(before, recorded, config))
        uses.append(use := Counter(tool for tool, _ in _calls(after, config)))
        use.subtract(tool for tool, _ in _calls(before, config))
        novel.append(new := _new_arguments(after, recorded, config))
        new.subtract(_new_arguments(before, recorded, config))
    # Each tool is two more tests, so these need stronger evidence.
    by_tool = [[sign * use[tool] for use in uses] for tool in set().union(*uses) for sign in (1, -1)]
    by_argument = [[new[argument] for new in novel] for argument in set().union(*novel)]
    return max([beyond_chance(strays, 2), *(beyond_chance(moves, 3) for moves in (*by_tool, *by_argument))])


def _new_arguments(output: ReplayOutput, recorded: ReplayOutput, config: Config) -> Counter[tuple[str, str]]:
    """By tool and argument, the values that the recording lacks."""
    ours, known = (
        [
            (tool, name, value)
            for tool, args in _calls(each, config)
            if isinstance(args, dict)
            for name, value in args.items()
        ]
        for each in (output, recorded)
    )
    return Counter((tool, name) for tool, name, value in ours if (tool, name, value) not in known)


def _distance(first: ReplayOutput, second: ReplayOutput, config: Config) -> int:
    """The calls that only one of them made."""
    ours, unmatched = _calls(first, config), _calls(second, config)
    shared = 0
    for call in ours:
        if call in unmatched:
            unmatched.remove(call)
            shared += 1
    return len(ours) - shared + len(unmatched)


def _calls(output: ReplayOutput, config: Config) -> list[tuple[str, object]]:
    """Each tool with its arguments. A call that may be repeated freely counts once."""
    calls: list[tuple[str, object]] = []
    for span in output.tool_spans:
        args, tool = canonical(span.args), settings_of(span.name, config.target.tools)
        if isinstance(args, dict):
            args = {name: value for name, value in args.items() if name not in tool.ignore_args}
        if not ((span.name, args) in calls and is_repeatable(span.name, config.target.tools)):
            calls.append((span.name, args))
    return calls


def not_scored(part: str, field: str, config: Config) -> Finding:
    pin = "To accept these calls, read them, and give this run's id to whatifd baseline pin. "
    ignore = "If an argument does not matter, list it in the tool's ignore_args under target.tools. "
    return Finding(
        code="change_not_scored",
        severity="blocks_ship",
        message=f"The change altered the {part}, and no metric that counts read that part of them.",
        fix=(pin if (config.control.mode, field) == ("baseline", "tool_spans") else "")
        + (ignore if field == "tool_spans" else "")
        + f"Have a score_fn read case.replayed_output.{field}, or add the built-in judge, which reads both "
        "the answer and the tool calls. Put your present scorer and this one under scorer.metrics:\n"
        "- {name: judge, gate: true}",
    )
