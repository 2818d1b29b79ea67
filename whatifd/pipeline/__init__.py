"""`run_pipeline`: a verdict from the caller's own replays and scores."""

import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from whatifd.base.collector import collector_paused
from whatifd.base.record import Record
from whatifd.behaviour.moves import behaviour_of
from whatifd.errors import ConfigError
from whatifd.pipeline.calls import call_on_each
from whatifd.pipeline.scores import ScoreReader, control_of
from whatifd.pipeline.traces import TraceSource, read_traces
from whatifd.report.assemble import build_report
from whatifd.report.privacy import apply_profile
from whatifd.result import Report
from whatifd.traces.spelling import Spelling, policy_names
from whatifd.traces.trace import Trace
from whatifd.types.manifest import RunManifest, Shape
from whatifd.types.methodology import ControlMethod, JudgeMethod, Methodology
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts
from whatifd.verdict.observed import CacheSummary
from whatifd.verdict.outcome import Outcome, Scores
from whatifd.verdict.sample_size import too_small
from whatifd.verdict.slices import slices_of

_Settings = TypeVar("_Settings", bound=Record)
_Result = float | Scores | None


class _Disclosure(Record):
    """The parts of a methodology that only the caller knows."""

    judge: JudgeMethod | None = None
    limitations: tuple[str, ...] = ()


def run_pipeline(
    trace_source: Iterable[Trace] | TraceSource,
    delta_fn: Callable[[Trace], _Result | Awaitable[_Result]],
    *,
    floor: TrustFloor | Mapping[str, Any] | None = None,
    policy: DecisionPolicy | Mapping[str, Any] | None = None,
    runtime: RunManifest | Mapping[str, Any] | None = None,
    methodology: Methodology | JudgeMethod | Mapping[str, Any] | None = None,
    cache_summary: CacheSummary | Mapping[str, Any] | None = None,
    concurrency: int = 1,
    accept_gap: bool = False,
) -> Report:
    """Decide on a change from scores that you compute. Writes nothing, and works inside an event loop.

    Args:
        trace_source: Traces, or an object with `iter_traces()`. Exact copies count once.
        delta_fn: Sync or async. Returns `Scores`, or the candidate's score minus the control's in -1..1.
            If it raises or exits, that is the candidate's error. `None`, NaN and values out of range
            leave the trace unscored. Both count against the change. Before a Ship, it is called up to 7
            more times on a trace whose control is far below its recording, and only `control` is read.
        runtime: Without an `experiment_shape`, the run is a failure rescue if any trace's cohort is
            `failure`, and a regression check otherwise.
        methodology: Only its `judge` and `limitations` are used. The rest is derived from the run.
        concurrency: Calls of `delta_fn` in flight: threads if it is sync, tasks if it is async.
        accept_gap: Trust a control that fails where production did not, and make no such further calls.

    Returns:
        A report with no trace content and no exception text.

    Raises:
        WhatifdError: An argument or a trace is not valid. `delta_fn` has not been called.
    """
    started = time.perf_counter()
    _check_calls(delta_fn, concurrency, accept_gap)
    floor, policy = _checked("floor", TrustFloor, floor), _checked("policy", DecisionPolicy, policy)
    cache, disclosure = _checked("cache_summary", CacheSummary, cache_summary), _disclosure(methodology)
    manifest = _checked("runtime", RunManifest, runtime)
    given, copies = read_traces(trace_source)
    spelling = Spelling(policy_names(policy, "policy") if given else ())
    spelling.search(given)
    spelling.check()
    shape = _shape(runtime if isinstance(runtime, RunManifest) else manifest, given)
    traces = [trace for trace in given if shape == "failure_rescue" or trace.cohort == "baseline"]
    left_out = len(given) - len(traces)
    for cohort, size in Counter(trace.cohort for trace in traces).items():
        if warning := too_small(cohort, (size,), policy, floor):
            logging.getLogger("whatifd").warning(warning.message)
    tagged = left_out + sum("failure" in trace.tags for trace in traces)
    results = call_on_each(delta_fn, traces, concurrency)
    with collector_paused():
        reader = ScoreReader(results)
        outcomes = [_outcome(*pair, reader, policy) for pair in zip(traces, results, strict=True)]
        facts = Facts(
            shape=shape,
            policy=policy,
            floor=floor,
            seed=manifest.seed,
            cache=cache,
            tagged_failures=tagged,
            accepts_gap=accept_gap,
            control=_control(reader),
            failures=reader.failures,
        )
        decision = decide(outcomes, facts)
    while decision.rechecks:
        fallen = {outcome.trace_id: outcome.scores for outcome, _ in decision.rechecks}
        again = [trace for trace in traces if str(trace.trace_id) in fallen]
        for trace, result in zip(again, call_on_each(delta_fn, again, concurrency), strict=True):
            fallen[str(trace.trace_id)].control_again += (control_of(result),)
        decision = decide(outcomes, facts)

    manifest = manifest.model_copy(update={"seconds": manifest.seconds or time.perf_counter() - started})
    with collector_paused():
        report = build_report(
            outcomes,
            facts,
            decision=decision,
            kind=Report,
            runtime=manifest,
            judge=disclosure.judge,
            limitations=[*_limitations(left_out, copies), *disclosure.limitations],
            urls={str(trace.trace_id): trace.url for trace in traces if trace.url},
        )
        return apply_profile(
            report.model_copy(update={"behaviour": behaviour_of(outcomes, policy)}), "default"
        )


def _outcome(trace: Trace, result: object, reader: ScoreReader, policy: DecisionPolicy) -> Outcome:
    trace_id = str(trace.trace_id)
    return Outcome(
        trace_id=trace_id,
        cohort=trace.cohort,
        cluster=trace.cluster(policy.cluster_key),
        scores=reader.read(trace_id, result),
        slices=slices_of(trace, policy),
    )


def _check_calls(delta_fn: object, concurrency: object, accept_gap: object) -> None:
    if not callable(delta_fn):
        raise ConfigError(f"delta_fn is a {type(delta_fn).__name__}. Give a function that takes a Trace.")
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ConfigError(f"concurrency is {concurrency!r}. Give a whole number from 1 up.")
    if not isinstance(accept_gap, bool):
        raise ConfigError(f"accept_gap is {accept_gap!r}. Give True or False.")


def _checked(name: str, kind: type[_Settings], value: object) -> _Settings:
    """Validated afresh, since `model_copy` skips validation and could weaken the floor."""
    try:
        return kind.model_validate(dict(value) if isinstance(value, kind) else {} if value is None else value)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, (name, *e['loc'])))}: {e['msg'].rstrip('.')}." for e in error.errors())
        raise ConfigError(" ".join(faults)) from None


def _disclosure(methodology: object) -> _Disclosure:
    if isinstance(methodology, JudgeMethod):
        methodology = {"judge": methodology}
    elif isinstance(methodology, Methodology | Mapping):
        derived = Methodology.model_fields.keys() - _Disclosure.model_fields.keys()
        methodology = {key: value for key, value in dict(methodology).items() if key not in derived}
    return _checked("methodology", _Disclosure, methodology)


def _shape(runtime: RunManifest, traces: Sequence[Trace]) -> Shape:
    if "experiment_shape" in runtime.model_fields_set:
        return runtime.experiment_shape
    return "failure_rescue" if any(trace.cohort == "failure" for trace in traces) else "regression_check"


def _control(reader: ScoreReader) -> ControlMethod:
    description = "The caller gave only deltas, which are taken to be against the agent without the change."
    if reader.has_control:
        description = "The caller scored the control, which is taken to lack the change."
    elif reader.has_recorded:
        description = (
            "The caller's recorded scores are the control, which takes the agent to be deterministic."
        )
    return ControlMethod(mode="caller", verified=True, description=description)


def _limitations(left_out: int, copies: int) -> Iterator[str]:
    yield "The caller's function did the replaying and scoring, and neither was checked."
    if left_out:
        yield f"{left_out:,} traces of the failure cohort were not run, since a regression_check has none."
    if copies:
        yield f"{copies:,} exact copies of other traces were left out."
