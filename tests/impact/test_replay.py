"""`--behavioral-check real`, against a stand-in for the model."""

import json

import pytest

from tests.impact.helpers import tool, trace, turn, write
from tests.standins.anthropic import Anthropic, text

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

    def run(candidate, *flags, env=None, files=FILES):
        write(tmp_path / "new.json", candidate)
        with Anthropic() as server:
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
    assert "covers only the affected 24 traces (50.0% of traffic)" in printed
    assert {text(call["messages"][-1]["content"]) for call in calls} == {f"Refund {n}" for n in range(24)}
    assert sum(rule in text(call["system"]) for call in calls) == len(calls) / 2
    assert "{{" not in json.dumps(calls)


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
    assert "cannot apply the change to the parameter seed" in printed


def test_a_new_model_of_no_known_provider_is_not_replaced_by_the_recorded_one(real):
    code, _, printed, calls = real(with_refunds("Pay up.") | {"model": "our-finetune-v2"})
    assert (code, len(calls)) == (2, 0)
    assert "the provider of 'our-finetune-v2' is unknown" in printed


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
