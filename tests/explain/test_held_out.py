from types import SimpleNamespace

import pytest

from whatifd.config import load_config
from whatifd.explain.held_out import SHARES_OF_ERROR, config_for_offer, left_out
from whatifd.report.data import TraceResult


def test_leaving_out_the_worse_cases_does_not_leave_a_weaker_control():
    rows = [
        TraceResult(
            trace_id=f"t{n:02}", cohort="baseline", recorded=1, control=int(n >= 4), candidate=0, delta=0
        )
        for n in range(20)
    ]
    used = {f"t{n}" for n in range(12, 20)}
    assert left_out(used, [SimpleNamespace(all_traces=rows)]) == used | {"t02", "t03"}
    assert left_out(used, [SimpleNamespace(all_traces=rows[4:])]) == used


def test_the_control_stays_level_at_the_first_look_too():
    def rows(cohort, names):
        return [
            TraceResult(
                trace_id=name, cohort=cohort, recorded=1, control=int(n % 5 < 4), candidate=0, delta=0
            )
            for n, name in enumerate(names)
        ]

    sample, probed = rows("baseline", [f"t{n:02}" for n in range(100)]), rows("probe", "vwxyz")
    report = SimpleNamespace(all_traces=[*sample, *probed])
    first = {"t00", "t01", "t02"}
    assert left_out(first, [report]) == first | {"t04"}
    assert left_out({"v"}, [report]) == {"v", "z"}


def test_all_the_offers_share_one_chance_of_a_wrong_ship():
    config = load_config({"source": {"path": "."}, "experiment_shape": "regression_check"})
    offers = [config_for_offer(config, number) for number in range(len(SHARES_OF_ERROR))]
    assert sum(1 - offer.decision.confidence for offer in offers) == pytest.approx(0.05)
    assert [offer.selection.baseline_cohort.limit for offer in offers] == [32, 54, 61]
