"""Sampling from more traces than are scanned, on stand-ins."""

from uuid import NAMESPACE_OID, uuid5

import pytest

from tests.standins.braintrust import Braintrust
from tests.standins.datadog import Datadog
from tests.standins.langfuse import Langfuse
from tests.standins.mlflow import MLflow
from tests.traces.helpers import ago, configured, ids, trace
from whatifd.traces.adapters import open_sample

SERVERS = {"langfuse": Langfuse, "mlflow": MLflow, "datadog": Datadog, "braintrust": Braintrust}


def traffic(ending=""):
    """Two thirds of a week's traffic came in one hour, long before the newest."""
    times = [*(ago(days=6.9 * n / 200, minutes=9) for n in range(200)), *[ago(days=3)] * 400]
    return [
        trace(n, trace_id=uuid5(NAMESPACE_OID, str(n)).hex + ending, timestamp=time, name=f"peak-{n >= 200}")
        for n, time in enumerate(times)
    ]


def sample_of(adapter, terms="since:7d"):
    return open_sample(configured({"adapter": adapter, "max_scan": 100}, terms, limit=60))


@pytest.mark.parametrize(
    ("adapter", "options"), [*((name, {}) for name in SERVERS), ("langfuse", {"version": (3, 150)})]
)
def test_a_peak_has_its_share_of_the_sample_and_a_rerun_picks_the_same(start, adapter, options):
    start(SERVERS[adapter](traffic(), **options))
    picked = (sample := sample_of(adapter)).take("baseline", 60)
    assert 32 <= sum(found.name == "peak-True" for found in picked) <= 48
    assert "at random" in sample.notes[-1]
    assert ids(sample_of(adapter).take("baseline", 60)) == ids(picked)


@pytest.mark.parametrize(("ending", "version"), [("0", (4, 59)), ("-answer", (4, 59)), ("", (3, 100))])
def test_ids_that_cannot_be_picked_at_random_are_read_from_all_over_the_window(start, ending, version):
    start(Langfuse(traffic(ending), version=version))
    picked = (sample := sample_of("langfuse")).take("baseline", 60)
    assert len({found.timestamp.date() for found in picked}) >= 5
    assert "a few stretches" in sample.notes[-1]


@pytest.mark.parametrize(
    ("adapter", "ending", "count", "is_one_batch"),
    [
        ("langfuse", "-answer", 90, True),
        ("langfuse", "-message", 90, False),
        ("langfuse", "-answer", 300, True),
        ("braintrust", "-answer", 90, False),
        ("braintrust", "-message", 300, False),
    ],
)
def test_older_ids_of_the_applications_own_are_drawn_too(start, adapter, ending, count, is_one_batch):
    times = (ago(days=4.5 if is_one_batch else 4 + 2.9 * n / count) for n in range(count))
    own = [trace(n, trace_id=f"job-{n}{ending}", timestamp=time) for n, time in enumerate(times)]
    start(SERVERS[adapter]([*traffic(), *own]))
    picked = (sample := sample_of(adapter)).take("baseline", 60)
    assert "at random" in sample.notes[-1]
    assert 3 <= sum(found.trace_id.endswith(ending) for found in picked) <= (15 if count < 100 else 32)


@pytest.mark.parametrize("adapter", SERVERS)
def test_scores_are_found_where_the_newest_traces_have_none_yet(start, adapter):
    traces = traffic()
    for record in traces[200:]:
        record["scores"] = {"quality": 0.9}
    start(SERVERS[adapter](traces))
    assert len(sample_of(adapter, "score-above:0.5,since:7d").take("baseline", 30)) == 30
