"""Which cases a search starts from, and when it goes on."""

from types import SimpleNamespace

import pytest

from whatifd.explain.symptoms import hints_at_harm, varied, worse_cases
from whatifd.report.data import TraceResult
from whatifd.types.policy import DecisionPolicy


def report(*, worse, better=0, probes=()):
    rows = [
        TraceResult(trace_id=f"t{n}", cohort="baseline", recorded=1, control=old, candidate=1 - old, delta=0)
        for n, old in enumerate([1] * worse + [0] * better)
    ]
    return SimpleNamespace(
        verdict_state="inconclusive",
        traces=rows,
        all_traces=rows,
        all_failures=[],
        cohort_results=[],
        probes=probes,
        decision_policy=DecisionPolicy(),
    )


def probe(seed, numbers):
    return SimpleNamespace(seed=seed, state="harmed", trace_ids=[f"t{n}" for n in numbers])


def test_each_probe_that_found_harm_has_its_turn():
    found = report(worse=24, probes=[probe("fees", range(12)), probe("cards", range(12, 24))])
    assert [case.probe for case in varied(worse_cases(found), 4)] == ["fees", "cards"] * 2


@pytest.mark.parametrize(
    ("worse", "better", "probes", "goes_on"),
    [(1, 0, [], True), (17, 15, [], False), (25, 15, [], True), (17, 15, [probe("fees", [0])], True)],
)
def test_the_search_goes_on_after_an_undecided_offer_only_on_signs_of_harm(worse, better, probes, goes_on):
    assert hints_at_harm(report(worse=worse, better=better, probes=probes)) is goes_on
