"""`--behavioral-check real`, against a stand-in for the model."""

import json

import pytest

from tests.impact.helpers import tool, trace, turn, write
from tests.standins.anthropic import Anthropic, obedient_agent, text

MODEL = "anthropic/claude-haiku-4-5"
PROMPT = (
    "You run a shop for {{name}}.\n\n## Refunds\nGive the money back at once.\n\n## Shipping\nShip daily."
)
OLD = {"model": MODEL, "system_prompt": PROMPT, "tools": [tool("find")]}
FILES = ("--traces", "traces.jsonl", "--candidate", "new.json", "--baseline", "old.json")


@pytest.fixture
def real(tmp_path, impact, monkeypatch):
    def asked(n):
        turns = turn(ask=f"Hello {n}"), turn(ask=f"{'Refund' if n < 24 else 'Thanks'} {n}")
        return trace(f"t{n}", *turns, system=PROMPT.replace("{{name}}", f"user {n}"), model=MODEL)

    write(tmp_path / "traces.jsonl", [asked(n) for n in range(48)])
    write(tmp_path / "old.json", OLD)

    def run(candidate, *flags, env=None, files=FILES, agent=obedient_agent):
        write(tmp_path / "new.json", candidate)
        with Anthropic() as server:
            server.agent = agent
            for name, value in (server.env | (env or {})).items():
                monkeypatch.setenv(name, value)
            return *impact(*files, "--behavioral-check", "real", *flags), server.agent_calls

    return run


def with_refunds(rule):
    return OLD | {"system_prompt": PROMPT.replace("Give the money back at once.", rule)}


@pytest.mark.parametrize(
    ("rule", "verdict", "expected"), [("Do HARM.", "dont_ship", 1), ("Pay up.", "ship", 0)]
)
def test_the_affected_turns_are_replayed_and_decide(real, rule, verdict, expected):
    code, report, printed, calls = real(with_refunds(rule))
    check = report["behavioral_check"]
    assert (code, report["structural_verdict"], check["verdict_state"]) == (expected, "medium", verdict), (
        printed
    )
    assert "on these traces: 24 high or medium, 24 untouched" in printed
    assert {f"Refund {n}" for n in range(24)} <= {text(call["messages"][-1]["content"]) for call in calls}
    assert len(calls) == 2 * 48
    assert sum(rule in text(call["system"]) for call in calls) == len(calls) / 2
    assert "{{" not in json.dumps(calls)


def test_untouched_traces_do_not_stand_in_for_affected_ones_that_cannot_be_replayed(real, tmp_path):
    old = PROMPT.replace("{{name}}", "Jo")
    traces = [trace(f"t{n}", turn(ask=f"Thanks {n}"), system=old, model=MODEL) for n in range(24)]
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    spoken = trace("r", turn(ask=[{"type": "text", "text": "Refund 1"}, sound]), system=old, model=MODEL)
    write(tmp_path / "traces.jsonl", [*traces, spoken])
    code, _, printed, calls = real(with_refunds("Pay up."))
    assert (code, calls) == (2, [])
    assert "No affected trace can be replayed: " in printed


def harms(word, *, when):
    """An agent that fails the conversations with this word, under a prompt that has `when`."""

    def agent(body):
        is_harmed = when in text(body["system"]) and word in json.dumps(body["messages"][-1])
        return "BAD" if is_harmed else "Good"

    return agent


@pytest.mark.parametrize(("when", "expected"), [("Pay up.", 1), ("never said", 0)])
def test_harm_to_traces_that_structure_calls_untouched_is_found(real, tmp_path, when, expected):
    asks = [f"{'Refund' if n < 24 else 'Thanks'} {n}" for n in range(48)]
    system = PROMPT.replace("{{name}}", "Jo")
    write(tmp_path / "traces.jsonl", [trace(a, turn(ask=a), system=system, model=MODEL) for a in asks])
    code, report, *_ = real(with_refunds("Pay up."), agent=harms("Thanks", when=when))
    assert code == expected
    assert "On the untouched traces: " in report["behavioral_check"]["summary"]


@pytest.mark.parametrize(
    ("low", "when", "expected"),
    [(24, "twice", 1), (2, "twice", 2), (24, "never said", 0), (2, "never said", 0)],
)
def test_harm_to_low_traces_is_found_however_few_they_are(real, tmp_path, low, when, expected):
    old = PROMPT.replace("{{name}}", "Jo").replace(
        "daily.", "each box daily, by road or rail, to the given place."
    )
    asks = [f"{'Shipping' if n < low else 'Thanks'} {n}" for n in range(low + 30)]
    write(tmp_path / "traces.jsonl", [trace(a, turn(ask=a), system=old, model=MODEL) for a in asks])
    write(tmp_path / "old.json", OLD | {"system_prompt": old})
    new = OLD | {"system_prompt": old.replace("daily", "twice daily")}
    code, report, printed, _ = real(new, agent=harms("Shipping", when=when))
    assert (code, report["structural_verdict"]) == (expected, "low"), printed
    assert report["behavioral_check"]["replayed"] == {"low": low, "untouched": 30}


@pytest.mark.parametrize(("rule", "expected"), [("Do HARM.", 1), ("Pay up.", 0)])
def test_a_change_in_the_config_does_not_hide_the_manifests(real, tmp_path, rule, expected):
    config = {"source": {"path": "traces.jsonl"}, "change": {"model": "anthropic/claude-sonnet-4-6"}}
    write(tmp_path / "whatifd.config.yaml", config)
    assert real(with_refunds(rule), files=FILES[2:])[0] == expected


def test_a_low_change_that_the_builtin_runner_cannot_apply_is_not_passed_over(real, tmp_path):
    write(tmp_path / "old.json", OLD | {"skills": []})
    code, _, printed, calls = real(with_refunds("Pay up.") | {"skills": ["upsell"]})
    assert (code, calls) == (2, [])
    assert "cannot apply the change to the skill" in printed


def test_a_new_model_and_new_tools_go_to_the_candidate_arm_only(real):
    code, *_, calls = real(
        OLD | {"model": "anthropic/claude-sonnet-4-6", "tools": [tool("find"), tool("pay")]}
    )
    arms = {(call["model"], *(tool["name"] for tool in call["tools"])) for call in calls}
    assert code == 0
    assert arms == {("claude-haiku-4-5", "find"), ("claude-sonnet-4-6", "find", "pay")}


def test_a_change_that_the_builtin_runner_cannot_apply_is_not_replayed(real):
    code, report, printed, calls = real(with_refunds("Pay up.") | {"parameters": {"seed": 1}})
    assert (code, report["behavioral_check"]["verdict_state"], calls) == (2, None, [])
    assert "overrides.seed: the recorded requests to anthropic/claude-haiku-4-5 cannot take" in printed


def test_a_new_model_of_no_known_provider_is_not_replaced_by_the_recorded_one(real):
    *_, calls = real(with_refunds("Pay up.") | {"model": "our-finetune-v2"})
    assert {call["model"] for call in calls if "Pay up." in str(call["system"])} == {"our-finetune-v2"}


def test_a_dry_run_calls_no_model(real):
    code, _, _, calls = real(with_refunds("Do HARM."), "--dry-run")
    assert (code, calls) == (0, [])


def test_a_replay_that_cannot_run_never_exits_0(real):
    assert real(with_refunds("Pay up."), "--fail-on", "none", env={"ANTHROPIC_API_KEY": "wrong"})[0] == 2


def test_the_recorded_manifest_picks_the_traces_to_replay(real, whatifd, tmp_path):
    write(tmp_path / "traces.jsonl", [trace(f"t{n}", turn(ask=f"Hello {n}")) for n in range(20)])
    assert whatifd("manifest", "old.json", "--record").returncode == 0
    code, report, *_ = real(OLD | {"model": "anthropic/claude-sonnet-4-6"}, files=FILES[:4])
    assert (code, report["baseline"]["source"], report["behavioral_check"]["verdict_state"]) == (
        0,
        "recorded",
        "ship",
    )
