"""The short form: each harm, runner, control, store, tree and scorer at least once."""

import sys

import pytest

from tests.mutants.harms import HARMS, Mutant
from tests.mutants.setups import CONTROLS, RUNNERS, SCORERS, SETUPS, STORES, TREES
from tests.mutants.trial import Outcome, failures, try_setup
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it starts runs as the fault suite does")

SHORT = [
    ("builtin/builtin/warm/clean", "judge", Mutant("wrong_answer", "false", "chat")),
    ("builtin-step/baseline/cold/dirty", "check", Mutant("crash", "too_long", "refund")),
    ("python/ref/cold/dirty", "check", Mutant("empty_answer", "blank", "lookup")),
    ("python/replay/resumed/clean", "score_fn", Mutant("refusal", "in_words", "chat")),
    ("function/ref/cold/clean", "check", Mutant("wrong_answer", "false", "refund")),
    ("command/recorded/cold/dirty", "check", Mutant("refusal", "in_words", "lookup")),
    ("exec/recorded/cold/clean", "score_fn", Mutant("wrong_tool", "unrecorded", "refund")),
]


def test_the_short_form_has_every_value_of_every_axis():
    used = {part for name, scorer, mutant in SHORT for part in (*name.split("/"), scorer, mutant.harm)}
    assert used == {*RUNNERS, *CONTROLS, *STORES, *TREES, *SCORERS, *HARMS}


@pytest.mark.parametrize(("name", "scorer", "mutant"), SHORT, ids=str)
def test_the_twin_ships_and_the_mutant_does_not(name, scorer, mutant):
    outcomes = try_setup(SETUPS[name], scorer=scorer, chosen=[mutant])
    assert failures(outcomes) == [], "\n".join(outcome.output for outcome in outcomes)


@pytest.mark.parametrize("code", [SHIP, DONT_SHIP, INCONCLUSIVE])
def test_a_gate_with_one_answer_fails_the_suite(code):
    name, scorer, mutant = SHORT[0]
    assert failures(
        [
            Outcome(setup=SETUPS[name], scorer=scorer, mutant=change, code=code, flaw=None, output="")
            for change in (None, mutant)
        ]
    )
