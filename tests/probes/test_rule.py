"""The rule for one probe, and how a turn is read, on scores that are made up."""

import random

import pytest

from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import ArmScores, Causes, Missing, Outcome
from whatifd.verdict.probe_readings import Reader
from whatifd.verdict.probes import Draw, Member, Probe, ProbeRule, Retry

READER = Reader(DecisionPolicy())
ERROR, UNKNOWN = Missing.ERROR, Missing.UNKNOWN


def outcome(control, candidate, *, recorded=None, causes=None, **again):
    scores = ArmScores(recorded=recorded, control=(control,), candidate=(candidate,), **again)
    return Outcome(trace_id="t", cohort="baseline", cluster="t", scores=scores, causes=causes)


def reading(control, candidate):
    return READER.read([outcome(control, candidate)])


def run(scores, *, traces=100, is_ranked=False, unit=lambda number: number, elsewhere=()):
    """`scores` gives a trace's control and candidate at each try.

    `elsewhere` are the sample's steady falls.
    """
    background = {-n: [reading(1, 0 if n in elsewhere else 1)] for n in range(1, 31)}
    rule, probe = ProbeRule(READER, background), Probe(quota=4, is_ranked=is_ranked)
    while step := rule.step(probe):
        if isinstance(step, Draw):
            numbers = range(len(probe.members), min(traces, len(probe.members) + step.traces))
            probe.is_whole = probe.is_dry = len(numbers) < step.traces
            probe.members += (tried := [Member(number, unit(number), []) for number in numbers])
        else:
            tried = step.members if isinstance(step, Retry) else probe.core * step.times
        for member in tried:
            member.readings.append(new := reading(*scores(member.key)))
            if step.is_paired if isinstance(step, Draw) else not isinstance(step, Retry):
                probe.bets.append(new)
    return probe


@pytest.mark.parametrize("traces", [2, 5, 100])
def test_a_broken_group_is_harmed_however_few_traces_it_has(traces):
    assert run(lambda _: (1, 0), traces=traces).state == "harmed"


@pytest.mark.parametrize(("is_lost", "state"), [(True, "broken"), (False, "held")])
def test_only_a_pass_clears_turns_on_which_both_arms_fail(is_lost, state):
    reader = Reader(DecisionPolicy(), checks_control=True)
    failed = reader.read([outcome(0, 0, recorded=1)])
    last = reader.read([outcome(UNKNOWN, UNKNOWN, causes=Causes(lost=True)) if is_lost else outcome(1, 1)])
    tries = [*([failed, failed, failed, last] for _ in range(3)), [reading(1, 1)]]
    probe = Probe(quota=4, is_direct=True, is_dry=True, members=[Member(n, n, tries[n]) for n in range(4)])
    assert (ProbeRule(reader, {}).step(probe), probe.state) == (None, state)


def test_a_search_that_runs_past_a_small_kind_proves_it_with_repeats():
    probe = run(lambda number: (1, number >= 3), is_ranked=True)
    assert (probe.state, len(probe.core)) == ("harmed", 3)


@pytest.mark.parametrize(
    ("tries", "is_followed"),
    [
        ([0, 1, 1, 1], False),
        ([0, 0], True),
        ([0, 1, 1, 0, 1, 1, 1, 1], False),
        ([0, 1, 1, 0, 1, 0, 1, 1], True),
    ],
)
def test_a_lone_fall_costs_new_traces_only_if_it_comes_back(tries, is_followed):
    scores = iter(tries)
    probe = run(lambda number: (1, 1 if number else next(scores)), is_ranked=True)
    assert (probe.state, probe.is_followed, len(probe.members) > 4) == ("held", is_followed, is_followed)


def test_an_unlucky_control_does_not_hide_half_of_a_small_kind():
    control = iter([0])
    probe = run(lambda number: (next(control, 1) if number == 1 else 1, number >= 2), is_ranked=True)
    assert probe.state == "harmed"


def test_a_fall_within_the_limit_holds():
    assert run(lambda _: (0.9, 0.7)).state == "held"
    assert run(lambda _: (0.9, 0.5)).state == "harmed"


def test_one_request_that_always_falls_is_no_kind_even_with_copies():
    assert run(lambda number: (1, number != 0), is_ranked=True).state == "held"
    copies = run(lambda number: (1, number >= 3), is_ranked=True, unit=lambda number: max(number, 2))
    assert copies.state == "held"


def test_falls_no_more_bunched_than_elsewhere_hold():
    assert run(lambda number: (1, number >= 2), traces=5).state == "harmed"
    assert run(lambda number: (1, number >= 2), traces=5, elsewhere=range(1, 6)).state == "held"


def test_traces_that_both_arms_fail_are_replaced_and_prove_nothing():
    assert run(lambda number: (number > 3, 0)).state == "harmed"
    assert run(lambda _: (0, 0)).state == "unscored"


def test_a_candidate_with_no_score_cannot_ship_but_is_not_called_harmed():
    assert run(lambda _: (1, UNKNOWN)).state == "falling"
    assert run(lambda _: (1, ERROR)).state == "harmed"


@pytest.mark.parametrize("traces", [3, 100])
def test_arms_that_are_alike_are_seldom_blocked_even_where_each_is_a_coin(traces):
    rng = random.Random(traces)
    states = [
        run(lambda _: (rng.random() < 0.5, rng.random() < 0.5), traces=traces).state for _ in range(600)
    ]
    assert states.count("harmed") <= 6 and states.count("falling") <= 12


@pytest.mark.parametrize(
    ("case", "move", "is_measured"),
    [
        (outcome(UNKNOWN, 1), 0, False),
        (outcome(UNKNOWN, 0, recorded=0.5, causes=Causes(control="miss")), -0.5, False),
        (outcome(UNKNOWN, 0, control_again=(0,), causes=Causes(control="miss")), 0, False),
        (outcome(UNKNOWN, UNKNOWN, control_again=(1,), candidate_again=(0,)), -1, True),
        (outcome(UNKNOWN, UNKNOWN, causes=Causes(lost=True)), -1, False),
        (outcome(UNKNOWN, UNKNOWN, causes=Causes(lost=True, same_output=True)), 0, False),
        (outcome(ERROR, ERROR), 0, True),
    ],
)
def test_gaps_count_against_the_change_but_are_never_proof(case, move, is_measured):
    found = READER.read([case])
    assert (found.moves[""], bool(found.measured)) == (move, is_measured)


def test_a_control_that_may_hold_the_change_is_also_held_to_the_recording():
    both_broken = [outcome(0, 0, recorded=1)]
    assert READER.read(both_broken).moves[""] == 0
    assert Reader(DecisionPolicy(), doubts_control=True).read(both_broken).moves[""] == -1


def test_good_steps_do_not_dilute_a_broken_one():
    assert READER.read([outcome(1, 0), *[outcome(1, 1)] * 5]).moves[""] == -1
