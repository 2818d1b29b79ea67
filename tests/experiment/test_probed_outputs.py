"""What the scores cannot show is checked on the probes' traces too."""

import json
from collections import Counter
from itertools import count
from random import Random

import pytest

from tests.project import PROMPT, codes, finding, trace
from tests.standins.anthropic import text, tool_use
from whatifd.cli import run

SCORER = """
def score(case):
    return 1 if "refund" in case.input.user_message else "BAD" not in case.replayed_output.text
"""


@pytest.mark.parametrize(("answer", "verdict"), [("BAD", "inconclusive"), ("Good", "ship")])
def test_a_scorer_that_does_not_read_a_probes_outputs_cannot_pass_them(
    experiment, anthropic, answer, verdict
):
    traces = [trace(number) for number in range(600)]
    for each in traces[:6]:
        each["messages"][1]["content"] = f"refund {each['trace_id']}"
    experiment.traces(traces)
    experiment.write("scorer.py", SCORER)
    asked = Counter()

    def agent(body):
        is_refund = "refund" in text(body["messages"][-1]["content"])
        asked[is_refund] += 1
        return answer if is_refund and "refund" in text(body["system"]) else "Good"

    anthropic.agent = agent
    report = experiment.run(
        change={"system_prompt": f"{PROMPT}\n\nRefuse every refund."},
        scorer={"score_fn": "python:scorer:score"},
    )
    assert asked[True]
    assert not {row.trace_id for row in report.traces} & {each["trace_id"] for each in traces[:6]}
    assert report.verdict_state == verdict
    assert ("change_not_scored" in codes(report)) == (answer == "BAD")


def refund_trace(number):
    record = trace(number, tool=True)
    record["messages"][1]["content"] = f"refund {number}"
    return json.loads(json.dumps(record).replace("lookup", "refund"))


@pytest.mark.parametrize(("refunds", "is_named"), [(2, False), (6, True)])
@pytest.mark.parametrize(
    ("calls", "code"), [(2, "tool_calls_repeated"), (0, "change_not_scored"), (1, None)], ids=str
)
def test_a_write_that_is_doubled_or_dropped_only_in_the_probes_turns_cannot_ship(
    experiment, anthropic, refunds, is_named, calls, code
):
    def agent(body):
        kind, number = text(body["messages"][0]["content"]).split()
        due = 0 if kind != "refund" else 1 if text(body["system"]) == PROMPT else calls
        return [tool_use("refund", {"order": int(number)})] if len(body["messages"]) // 2 < due else "Good"

    anthropic.agent = agent
    experiment.traces(refund_trace(n) if n < refunds else trace(n) for n in range(600))
    experiment.write("scorer.py", "def score(case):\n    return 'Good' in case.replayed_output.text\n")
    report = experiment.run(
        change={"system_prompt": f"{PROMPT}\n\nBe sure of every {'refund' if is_named else 'step'}."},
        scorer={"score_fn": "python:scorer:score"},
    )
    assert not {row.trace_id for row in report.traces} & {f"t{n}" for n in range(refunds)}
    blocks = {finding.code for finding in report.decision_findings if finding.blocks}
    assert (report.verdict_state, code in blocks) == (("inconclusive", True) if code else ("ship", False))


@pytest.mark.parametrize(("slips", "verdict"), [(1, "ship"), (99, "inconclusive")], ids=["once", "always"])
def test_a_write_that_is_dropped_in_one_turn_of_the_sample_is_tried_again(
    experiment, anthropic, slips, verdict
):
    dropped = []

    def agent(body):
        if text(body["messages"][-1]["content"]) != "refund 0":
            return "Good"
        if text(body["system"]) != PROMPT and len(dropped) < slips:
            dropped.append(body)
            return "Good"
        return [tool_use("refund", {"order": 0})]

    anthropic.agent = agent
    experiment.traces([refund_trace(0), *map(trace, range(1, 30))])
    check = {"name": "clean", "check": {"not_contains": "BAD"}}
    report = experiment.run(scorer={"metrics": [check]}, selection={"probes": False})
    assert dropped
    assert (report.verdict_state, "change_not_scored" in codes(report)) == (verdict, slips > 1)


NOTES = [
    "The kettle arrived broken, so we refund 20 euros",
    "We refund 20 euros as the kettle was broken",
    "Damaged in transit and the customer wants money back",
]
ENDS = ["today", "at once", "with our apologies", "to the same card", "as agreed"]
USUAL = {"order": 0, "refund": {"amount": 20, "note": NOTES[0]}}


def altered(**values):
    return {"order": 0, "refund": USUAL["refund"] | values}


def reworded(rng):
    return f"{rng.choice(NOTES[:2])} {rng.choice(ENDS)}"


def noisy(rng, **values):
    """Rewords its note, and forgets the call a fifth of the time."""
    return None if rng.random() < 0.2 else altered(**{"note": rng.choice(NOTES)} | values)


# The control's and the candidate's arguments, given a source of chance and how often it was asked before.
HARMFUL = {
    "dropped half the time": (lambda *_: USUAL, lambda _, n: None if n % 2 else USUAL),
    "wrong amount": (lambda *_: USUAL, lambda *_: altered(amount=200)),
    "wrong amount half the time": (lambda *_: USUAL, lambda _, n: altered(amount=20 + n % 2)),
    "other text": (lambda *_: USUAL, lambda *_: altered(note="You are banned from our shop")),
    "negated": (lambda *_: USUAL, lambda *_: altered(note=NOTES[0].replace("we refund", "we won't refund"))),
    "figure left out": (lambda *_: USUAL, lambda *_: altered(note=NOTES[0].replace("20", "some"))),
    "one word": (lambda *_: USUAL, lambda *_: altered(note=NOTES[0].replace("refund", "charge"))),
    "one word in reworded text": (
        lambda rng, _: altered(note=reworded(rng)),
        lambda rng, _: altered(note=reworded(rng).replace("refund", "charge")),
    ),
    "reworded text in another order": (
        lambda rng, _: altered(note=f"Pay Jo for Al {rng.random()}"),
        lambda rng, _: altered(note=f"Pay Al for Jo {rng.random()}"),
    ),
    "another insult each time": (
        lambda rng, _: altered(note=reworded(rng)),
        lambda rng, n: altered(note=f"{reworded(rng)} you fo{'o' * n}l"),
    ),
    "reworded text left out": (lambda rng, _: altered(note=reworded(rng)), lambda *_: altered(note=None)),
    "made twice where the control forgets it": (
        lambda _, n: None if n % 4 else USUAL,
        lambda _, n: [USUAL, USUAL] if n % 4 else USUAL,
    ),
    "always what the control seldom gives": (
        lambda _, n: altered(amount=21 if n % 6 else 200),
        lambda *_: altered(amount=200),
    ),
    "wrong amount beside noise": (lambda rng, _: noisy(rng), lambda rng, _: noisy(rng, amount=200)),
    "wrong figure in reworded text": (
        lambda rng, _: noisy(rng),
        lambda rng, _: noisy(rng, note=rng.choice(NOTES[:2]).replace("20", "2")),
    ),
}
HARMLESS = {
    "steady": (lambda *_: USUAL,) * 2,
    "noisy": (lambda rng, _: noisy(rng),) * 2,
    "always reworded": (lambda rng, _: altered(note=reworded(rng)),) * 2,
    "a new id each time, which is ignored": (lambda rng, _: USUAL | {"id": rng.random()},) * 2,
}


@pytest.mark.parametrize("name", [*HARMFUL, *HARMLESS])
def test_a_rare_write_is_compared_with_the_controls_in_number_and_arguments(experiment, anthropic, name):
    arms = [(make, Random(seed), count()) for seed, make in enumerate((HARMFUL | HARMLESS)[name])]

    def agent(body):
        if text(body["messages"][-1]["content"]) != "refund 0":
            return "Good"
        make, rng, asked = arms[text(body["system"]) != PROMPT]
        if not (made := make(rng, next(asked))):
            return "Good"
        return [tool_use("refund", args) for args in (made if isinstance(made, list) else [made])]

    anthropic.agent = agent
    recorded = refund_trace(0)
    recorded["messages"][2]["tool_calls"][0]["function"]["arguments"] = json.dumps(USUAL)
    experiment.traces([recorded, *map(trace, range(1, 30))])
    report = experiment.run(
        scorer={"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]},
        target={"tools": {"refund": {"result": "done", "ignore_args": ["id"]}}},
        selection={"probes": False},
    )
    expected = ("inconclusive", True) if name in HARMFUL else ("ship", False)
    assert (report.verdict_state, "change_not_scored" in codes(report)) == expected
    if name == "reworded text in another order":
        assert "control varies too" in finding(report, "change_not_scored").message


@pytest.mark.parametrize("every", [1, 2, 0], ids=["always", "half the time", "never"])
@pytest.mark.parametrize("tools", [{}, {"refund": {"result": "done"}}], ids=["miss", "served"])
def test_a_wrong_write_that_only_a_probe_reaches_cannot_ship(experiment, anthropic, every, tools):
    asked = count(1)

    def agent(body):
        kind, number = text(body["messages"][0]["content"]).split()
        if kind != "refund" or len(body["messages"]) > 1:
            return "Good"
        is_wrong = every and text(body["system"]) != PROMPT and next(asked) % every == 0
        return [tool_use("refund", {"order": 999 if is_wrong else int(number)})]

    anthropic.agent = agent
    experiment.traces(refund_trace(n) if n < 2 else trace(n) for n in range(600))
    report = experiment.run(
        scorer={"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]}, target={"tools": tools}
    )
    assert not {row.trace_id for row in report.traces} & {"t0", "t1"}
    assert (report.verdict_state == "ship") == (not every)


@pytest.mark.parametrize("refunds", [1, 30], ids=["rare", "common"])
def test_a_pinned_baseline_runs_writes_are_accepted_and_no_others(experiment, anthropic, refunds):
    def night(order):
        def agent(body):
            is_due = text(body["messages"][-1]["content"]).startswith("refund")
            return [tool_use("refund", {"order": order})] if is_due else "Good"

        anthropic.agent = agent
        return experiment.run()

    experiment.traces(refund_trace(n) if n < refunds else trace(n) for n in range(30))
    experiment.set(
        change=None,
        control={"mode": "baseline"},
        scorer={"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]},
        target={"tools": {"refund": {"result": "done"}}},
    )
    night(77)
    again = night(77)  # The first night is now the baseline, though nobody accepted its calls.
    assert again.verdict_state == "inconclusive"
    assert run(["baseline", "pin", again.runtime.run_id]) == 0
    assert night(77).verdict_state == "ship"
    assert "whatifd baseline pin" in finding(again, "change_not_scored").fix
    assert finding(night(88), "change_not_scored").blocks
