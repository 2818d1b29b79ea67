"""A budget holds for a runner that reports its cost only when a replay ends."""

import pytest

from tests.slips.project import INCONCLUSIVE, SHIP

AGENT = """
import time
from whatifd.contract import ReplayOutput

def run(trace_input, config, tool_cache):
    with open(LEDGER, "a") as ledger:
        ledger.write("$")
    time.sleep(0.1 if "kind" in config.system_prompt else 0.05)
    return ReplayOutput("Good answer", metadata={"usage": {"cost_usd": 1, "model_calls": 5}})
"""


@pytest.mark.parametrize(("limit", "per_replay"), [("max_usd", 1), ("max_model_calls", 5)])
def test_replays_in_flight_count_toward_the_budget(project, tmp_path_factory, limit, per_replay):
    ledger = tmp_path_factory.mktemp("provider") / "ledger"
    project.use_code(AGENT.replace("LEDGER", repr(str(ledger))))
    run = project.fork(budget={limit: 2 * per_replay})
    assert (run.code, list(run.findings)) == (INCONCLUSIVE, ["budget_exhausted"])
    assert (ledger.read_text(), run.report["spend"]["cost_usd"]) == ("$$", 2)
    # Both arms, and one replay to see that the runner uses the prompt.
    assert project.fork(budget={limit: 81 * per_replay}).code == SHIP
