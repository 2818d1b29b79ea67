import asyncio
import subprocess
import sys
import threading
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest

from whatifd import ConfigError, Scores, Trace, WhatifdError, run_pipeline
from whatifd.types.manifest import RunManifest
from whatifd.types.methodology import JudgeMethod
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.observed import CacheSummary

SECRET = "ann@example.com"


def traces(n=40, cohort="baseline", **fields):
    return [Trace(trace_id=f"{cohort}{i}", cohort=cohort, input=SECRET, **fields) for i in range(n)]


def on_some(action, count=18):
    return lambda trace: action() if int(trace.trace_id.removeprefix("baseline")) < count else 0


def as_async(delta_fn):
    async def call(trace):
        await asyncio.sleep(0)
        return delta_fn(trace)

    return call


def never(trace):
    pytest.fail("delta_fn was called")


def throw(error):
    raise error


def codes(report):
    return [finding.code for finding in report.decision_findings]


def test_the_walkthroughs_call():
    class Source:
        def iter_traces(self):
            yield from traces()

    report = run_pipeline(
        trace_source=Source(),
        delta_fn=lambda trace: Scores(recorded=1, control=1, candidate=0.98),
        floor=TrustFloor(),
        policy=DecisionPolicy(),
        runtime=RunManifest(experiment_shape="regression_check"),
        methodology=None,
        cache_summary=None,
    )
    assert (report.verdict_state, report.profile, report.methodology.cohorts) == (
        "ship",
        "default",
        ("baseline",),
    )
    row = report.traces[0]
    assert (row.trace_id, row.recorded, row.control, row.candidate, row.delta) == (
        "baseline0",
        1,
        1,
        0.98,
        -0.02,
    )


@pytest.mark.parametrize("runtime", [None, RunManifest(experiment="mine"), {"seed": 3}])
def test_an_unnamed_shape_follows_the_traces(runtime):
    def delta_fn(trace):
        return 1 if trace.cohort == "failure" else 0

    for failures, shape in ((0, "regression_check"), (10, "failure_rescue")):
        report = run_pipeline(traces() + traces(failures, "failure"), delta_fn, runtime=runtime)
        assert (report.verdict_state, report.experiment_shape) == ("ship", shape)
        assert report.runtime.experiment_shape == shape


def test_a_regression_check_does_not_run_failures_and_says_so():
    report = run_pipeline(
        traces() + traces(7, "failure"),
        lambda trace: never(trace) if trace.cohort == "failure" else 0,
        runtime=RunManifest(experiment_shape="regression_check"),
    )
    assert (len(report.traces), codes(report)) == (40, ["known_failures_unchecked", "cohort_passes"])


@pytest.mark.parametrize(
    ("source", "runtime"),
    [([], None), (traces(20, "failure"), None), (traces(), {"experiment_shape": "failure_rescue"})],
)
def test_an_empty_cohort_cannot_ship(source, runtime):
    report = run_pipeline(source, lambda trace: 0.3, runtime=runtime)
    assert (report.verdict_state, codes(report)[0]) == ("inconclusive", "floor_empty_cohort")


def test_copies_of_a_trace_add_no_evidence(caplog):
    report = run_pipeline(traces(10) + traces(10), lambda trace: 0)
    assert "needs 19 traces and has 10" in caplog.text
    assert (report.verdict_state, len(report.traces)) == ("inconclusive", 10)
    assert any("10 exact copies" in line for line in report.methodology.limitations)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (traces(cohort="Baseline"), "cohort 'Baseline'"),
        (traces() + traces(1, output="other"), "id 'baseline0'"),
        ([{"trace_id": "t", "input": SECRET}], "is a dict"),
        ([Trace(trace_id="")], "no trace_id"),
        (traces(tags="billing"), "a list for tags"),
        ("traces.jsonl", "run_experiment"),
        ((sys.exit(0) for _ in range(1)), "sys.exit"),
    ],
)
def test_bad_traces_are_refused_before_any_call(source, words):
    with pytest.raises(WhatifdError, match=words) as caught:
        run_pipeline(source, never)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"floor": TrustFloor().model_copy(update={"min_usable_units": 1})}, "floor.min_usable_units"),
        ({"policy": {"max_drop": 0.1}}, "policy.max_drop"),
        ({"policy": TrustFloor()}, "policy"),
        ({"methodology": {"jduge": None}}, "methodology.jduge"),
        ({"concurrency": 0}, "concurrency"),
        ({"delta_fn": 0.1}, "delta_fn"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ConfigError, match=words):
        run_pipeline(traces(), **{"delta_fn": never} | arguments)


@pytest.mark.parametrize("error", [ValueError(SECRET), SystemExit(0), asyncio.CancelledError()])
@pytest.mark.parametrize("wrap", [lambda f: f, as_async])
@pytest.mark.parametrize("concurrency", [1, 4])
def test_raising_or_exiting_is_the_candidates_error(error, wrap, concurrency):
    report = run_pipeline(traces(), wrap(on_some(lambda: throw(error))), concurrency=concurrency)
    assert (report.verdict_state, len(report.failures)) == ("dont_ship", 18)
    assert report.failures[0].summary.startswith(f"{type(error).__name__} at test_run_pipeline.py:")
    assert SECRET not in report.to_json()


def test_an_exit_in_a_task_of_delta_fn_is_not_the_programs_exit():
    async def delta_fn(trace):
        return await asyncio.create_task(as_async(lambda _: sys.exit(0))(trace))

    with pytest.raises(WhatifdError, match=r"sys\.exit"):
        run_pipeline(traces(), delta_fn)


@pytest.mark.parametrize("wrap", [lambda f: f, as_async])
def test_an_interrupt_ends_the_run(wrap):
    with pytest.raises(KeyboardInterrupt):
        run_pipeline(traces(), wrap(on_some(lambda: throw(KeyboardInterrupt()))))


JUNK = [None, float("nan"), np.inf, 7, -1.5, 10**400, SECRET, (0, 1), Decimal("NaN")]


@pytest.mark.parametrize("junk", [*JUNK, True, *(Scores(control=1, candidate=j) for j in JUNK)], ids=type)
@pytest.mark.parametrize("count", [10, 40])
def test_a_result_that_is_no_score_cannot_ship(junk, count):
    report = run_pipeline(traces(), on_some(lambda: junk, count))
    assert (report.verdict_state, len(report.failures)) == ("inconclusive", count)
    assert report.failures[0].code in report.summary
    assert SECRET not in report.to_json()


@pytest.mark.parametrize(
    "result",
    [
        0,
        np.float32(0),
        Decimal(0),
        Scores(control=True, candidate=np.True_),
        Scores(recorded=1, candidate=1 + 1e-12),
    ],
)
def test_any_kind_of_number_will_do(result):
    assert run_pipeline(traces(), lambda trace: result).verdict_state == "ship"


def test_a_bare_delta_invents_no_scores():
    report = run_pipeline(traces(), lambda trace: -0.5)
    row, result = report.traces[0], report.cohort_results[0]
    assert (row.control, row.candidate, row.delta, result.control_mean) == (None, None, -0.5, None)
    assert codes(report) == ["mean_dropped"]


def test_scores_given_as_deltas_are_warned_of():
    assert "deltas_look_like_scores" in codes(run_pipeline(traces(), lambda trace: 0.9))


def test_a_recording_does_not_stand_in_for_a_control_that_others_have():
    results = iter([Scores(recorded=1, control=1, candidate=1)] + [Scores(recorded=0, candidate=1)] * 39)
    assert codes(run_pipeline(traces(), lambda trace: next(results)))[0] == "floor_too_few_usable"


class RateLimitedError(Exception):
    status_code = 429

    def __init__(self):
        self.headers = {"retry-after": "0"}


def test_an_outage_is_retried_and_is_never_harm(monkeypatch):
    monkeypatch.setattr("whatifd.pipeline.calls.FIRST_WAIT_S", 0.002)
    seen = set()

    def fails_once(trace):
        return 0 if trace.trace_id in seen else seen.add(trace.trace_id) or throw(RateLimitedError())

    assert run_pipeline(traces(), fails_once, concurrency=4).verdict_state == "ship"
    report = run_pipeline(traces(), on_some(lambda: throw(RateLimitedError())))
    assert (report.verdict_state, report.failures[0].code) == ("inconclusive", "rate_limited")


def test_a_sync_function_runs_in_the_callers_thread_unless_told():
    threads, together = set(), threading.Barrier(4, timeout=60)
    run_pipeline(traces(), lambda trace: threads.add(threading.current_thread()))
    assert threads == {threading.current_thread()}
    assert run_pipeline(traces(), lambda trace: together.wait() * 0, concurrency=4).verdict_state == "ship"


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("in_loop", [False, True])
def test_an_async_function_keeps_to_its_concurrency(concurrency, in_loop):
    running, counts = set(), []

    async def delta_fn(trace):
        running.add(trace.trace_id)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(trace.trace_id)
        return 0

    def run():
        return run_pipeline(traces(), lambda trace: delta_fn(trace), concurrency=concurrency)

    async def notebook():
        return run()

    assert (asyncio.run(notebook()) if in_loop else run()).verdict_state == "ship"
    assert max(counts) == concurrency


def test_the_methodology_is_the_runs_own_with_the_callers_judge():
    judge = JudgeMethod(description="Exact match")
    other = run_pipeline(traces(20, "failure"), lambda trace: 0, methodology=judge).methodology
    source = [Trace(trace_id=f"baseline{i}", session_id=str(i // 2)) for i in range(40)]
    told = other.model_copy(update={"limitations": ["English only."]})

    method = run_pipeline(source, on_some(lambda: None, 4), methodology=told).methodology

    assert (method.judge, method.cohorts) == (judge, ("baseline",))
    assert "20 clusters" in method.unit_of_analysis
    assert "mean delta would be -0.100" in method.limitations[0]
    assert method.limitations[-1] == "English only."


def test_the_callers_expired_cache_breaches_the_floor():
    report = run_pipeline(traces(), lambda trace: 0, cache_summary=CacheSummary(expired_hits=2))
    assert codes(report)[0] == "floor_cache_expired"


def test_a_slice_does_not_leak_its_metadata_value():
    source = traces(200)
    for trace in source[:9]:
        trace.metadata["user"] = SECRET
    report = run_pipeline(source, on_some(lambda: -1, 9), policy={"slice_key": "user"})
    assert "slice_harmed" in codes(report)
    assert SECRET not in report.to_json()


def test_a_run_loads_no_heavy_library():
    script = (
        "import sys, whatifd; whatifd.run_pipeline([whatifd.Trace(trace_id='t')], lambda t: 0);"
        "heavy = {'scipy', 'inspect_ai', 'anthropic', 'rich', 'asyncio', 'click', 'yaml', 'msgspec'};"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def noisy(stays_fallen):
    """Of 400 traces, both arms fail 76, and each alone fails 52. The control recovers but in those given."""
    calls = Counter()

    def score(trace):
        number = int(trace.trace_id.removeprefix("baseline"))
        calls[number] += 1
        control = number >= 128 or (calls[number] > 1 and number not in stays_fallen)
        return Scores(recorded=1, control=control, candidate=76 <= number < 128 or number >= 180)

    return score, calls


def test_a_noisy_control_that_is_broken_where_the_harm_is_cannot_ship():
    score, calls = noisy(stays_fallen=range(68))
    blocker = run_pipeline(traces(400), score).decision_findings[0]
    assert (blocker.code, max(calls.values())) == ("control_could_hide_harm", 8)
    assert "accept_gap=True" in blocker.fix


def test_the_same_first_scores_ship_if_the_control_recovers_or_is_trusted():
    score, calls = noisy(stays_fallen=())
    assert (run_pipeline(traces(400), score).verdict_state, calls.total()) == ("ship", 440)
    score, calls = noisy(stays_fallen=range(400))
    assert (run_pipeline(traces(400), score, accept_gap=True).verdict_state, calls.total()) == ("ship", 400)


def test_a_large_cohort_has_more_of_its_fallen_control_rechecked():
    calls = Counter()

    def score(trace):
        calls[trace.trace_id] += 1
        is_fallen = int(trace.trace_id.removeprefix("baseline")) % 3 == 0
        return Scores(recorded=1, control=not is_fallen or calls[trace.trace_id] > 1, candidate=not is_fallen)

    assert (run_pipeline(traces(2000), score).verdict_state, calls.total()) == ("ship", 2200)


def test_a_further_call_that_fails_clears_nothing_and_is_no_failure_of_the_change():
    stored = iter([Scores(recorded=1, control=n > 7, candidate=n > 7) for n in range(40)])
    report = run_pipeline(traces(), lambda trace: next(stored))
    assert (report.decision_findings[0].code, report.failures) == ("control_could_hide_harm", [])
