"""The short form: each fault and each kind of run at least once, and proof that each check can fail."""

import sys
from dataclasses import replace
from functools import cache

import pytest

from tests.faults.checks import CHECKS
from tests.faults.scenario import FAULTS, KINDS, Scenario, draw
from tests.faults.trial import run_trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses capabilities and /proc")

SCENARIOS = [
    Scenario(
        faults={"429": "passing", "cut": "passing", "reset": "passing"}, runner="function", harm=None, seed=1
    ),
    Scenario(faults={"529": "outage", "damage": "scores"}, cases="fixed_set", harm="slight", seed=1),
    Scenario(faults={"reset": "harmed_traces"}, command="compare", rival="harmless", sequential=True, seed=2),
    Scenario(faults={"malformed": "harmed_outputs", "slow": "passing"}, sequential=True, seed=3),
    Scenario(faults={"hang": "both_arms", "segfault": "harmed_outputs"}, runner="python", seed=4),
    Scenario(
        faults={"flood": "harmed_outputs", "kill": "sigterm"},
        runner="exec",
        harm="gross",
        sequential=True,
        seed=5,
    ),
    Scenario(faults={"langfuse": "outage"}, harm="gross", sequential=True, seed=6),
    Scenario(faults={"kill": "calling"}, installed=True, harm="gross", sequential=True, seed=17),
    Scenario(faults={"kill": "calling"}, cases="conversations", harm="gross", sequential=True, seed=16),
    Scenario(faults={"kill": "sigint"}, command="explain", late=True, seed=14),
    Scenario(faults={"full_disk": "tmpfs"}, harm=None, seed=8),
    Scenario(faults={"full_disk": "file_size", "twins": "together"}, harm="gross", sequential=True, seed=9),
    Scenario(faults={"read_only": "store", "damage": "columns"}, harm="gross", warm=True, seed=11),
    Scenario(faults={"read_only": "project"}, harm="gross", sequential=True, seed=12),
    Scenario(faults={"read_only": "home"}, harm="gross", warm=True, seed=13),
]
_THREE_WRONGS = Scenario(sabotage="do_three_wrongs")
SABOTAGE = {
    "wrong_ship": Scenario(sabotage="ignore_the_judge"),
    "harmless_blocked": Scenario(sabotage="fail_the_candidate", harm=None),
    "no_recovery": Scenario(sabotage="refuse_to_resume"),
    "hang": Scenario(sabotage="hang"),
    "process_left": _THREE_WRONGS,
    "results_lost": Scenario(sabotage="store_nothing", faults={"kill": "reporting"}),
    "half_written": _THREE_WRONGS,
    "traceback": Scenario(sabotage="crash_at_the_start"),
    "unexpected_error": Scenario(sabotage="raise_a_bug"),
    "leak": _THREE_WRONGS,
}


def test_the_short_form_has_every_fault_and_every_kind_of_run():
    assert {fault for scenario in SCENARIOS for fault in scenario.faults} == set(FAULTS)
    assert {kind for scenario in SCENARIOS for kind in scenario.kinds} == set(KINDS)


def test_the_full_suite_draws_each_fault_for_each_kind_of_run():
    drawn = {(kind, fault) for each in map(draw, range(500)) for kind in each.kinds for fault in each.faults}
    wanted = {(kind, fault) for kind in KINDS for fault in FAULTS}
    assert drawn == wanted - {("fixed_set", "langfuse")}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_a_run_under_faults_breaks_no_promise(scenario):
    result = run_trial(scenario)
    assert result.breaches == []
    assert result.struck == set(scenario.faults), result.transcript


@pytest.mark.parametrize("check", [check for check in CHECKS if check != "wrong_blame"])
def test_each_check_fails_on_a_broken_product(check):
    assert check in _failed_checks(SABOTAGE[check].sabotage)


@cache
def _failed_checks(sabotage):
    check, scenario = next(each for each in SABOTAGE.items() if each[1].sabotage == sabotage)
    limits = {"hang": {"limit_s": 0.2}, "process_left": {"grace_s": 0.2}}.get(check, {})
    # The fewest traces that give the verdict, and no HTML report.
    small = replace(scenario, seed=1, harm=scenario.harm and "gross", sequential=check != "wrong_ship")
    return dict(run_trial(small, until=check, **limits).breaches)


def test_the_checks_see_a_harmful_choice():
    scenario = Scenario(sabotage="pass_only_the_harm", command="compare", rival="harmless", seed=1)
    assert "wrong_ship" in dict(run_trial(scenario, until="wrong_ship").breaches)


def test_the_checks_see_an_innocent_edit_blamed_and_a_harmful_offer_shipped():
    scenario = Scenario(sabotage="ship_the_wrong_offer", command="explain", harm="gross", seed=1)
    assert {"wrong_blame", "wrong_ship"} <= dict(run_trial(scenario, until="wrong_blame").breaches).keys()
