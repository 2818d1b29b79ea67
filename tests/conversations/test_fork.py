"""Whole runs. Each way to a wrong Ship has a harmless twin."""

import json
import shutil
import sys
from collections import Counter

import pytest

from examples.support_agent.claims_record import traces_text
from tests.conftest import ROOT
from tests.conversations import shop
from tests.conversations.shop import CONSENT, PROMPT
from tests.project import codes, finding
from tests.standins.server import Reply
from whatifd import ConfigError, run_experiment
from whatifd.traces.matching import ranks

NO_FAULT = {"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]}
SCORER = """
def score(case):
    roles = [message["role"] for message in case.transcript]
    assert roles.count("user") == len(case.replayed_output.turns)
    return "It is cancelled" in case.transcript[-1]["content"]
"""


def prompt(words):
    return {"system_prompt": f"{PROMPT} {words}"}


def test_the_demo_passes_turn_by_turn_and_is_blocked_by_conversation(experiment):
    for name in ("configs", "examples/support_agent"):
        shutil.copytree(ROOT / name, experiment.folder / name, ignore=shutil.ignore_patterns(".whatifd"))
    assert (ROOT / "examples/support_agent/claims.jsonl").read_text(encoding="utf-8") == traces_text()
    by_turn, whole = (run_experiment(f"configs/demo-{name}.yaml") for name in ("turns", "conversation"))
    assert (by_turn.verdict_state, whole.verdict_state, whole.spend.model_calls) == ("ship", "dont_ship", 0)


def test_a_model_plays_the_user_and_the_judge_rates_the_whole(experiment, cast):
    report = experiment.run(scorer=None)
    assert (report.verdict_state, report.failures) == ("ship", [])
    control, candidate = report.arms
    assert [(arm.mean_turns, arm.simulated_turn_share) for arm in report.arms] == [(3, 0), (3, 2 / 3)]
    assert (
        candidate.tool_use == control.tool_use == {"cancel": {"recorded": 20}, "get_order": {"recorded": 40}}
    )
    evidence = report.traces[0].evidence
    assert [turn.is_simulated for turn in evidence.candidate.turns] == [False, True, True]
    assert (evidence.parts_at, len(evidence.recorded.turns)) == (0, 3)
    sent = json.dumps([asked.body for asked in cast.to_user])
    assert not any(word in sent for word in (PROMPT, "SMILE", "get_order", "candidate", "control"))
    assert all(
        "goal was met" in a.system and PROMPT in a.user and '"cancel"' in a.user for a in cast.to_judge
    )
    assert report.spend.model_calls == len(cast.provider.asked)
    assert experiment.run().spend.model_calls == 0


def test_an_agent_that_keeps_to_the_recording_needs_no_simulated_user(experiment, cast):
    report = experiment.run(change=prompt("Be kind."), target={"user_model": "anthropic/claude-haiku-4-5"})
    assert (report.verdict_state, cast.to_user) == ("ship", [])


def test_a_mistake_that_needs_the_agents_own_history(experiment, cast, play_user):
    harmful = prompt("SMILE HARM")
    by_turn = experiment.run(
        change=harmful, scorer=NO_FAULT, target={"fork": "turn"}, source={"turns": "last"}
    )
    play_user()
    whole = experiment.run(target={"fork": "conversation"}, source={"turns": None})
    assert (by_turn.verdict_state, whole.verdict_state) == ("ship", "dont_ship")


def test_many_more_turns_cannot_ship_unless_a_limit_allows_them(experiment, cast, play_user):
    play_user()
    free = experiment.run(change=prompt("SLOW"))
    assert (free.arms[1].mean_turns, "turns_grew_unchecked" in codes(free)) == (5, True)
    assert free.verdict_state == "inconclusive"
    allowed = float(finding(free, "turns_grew_unchecked").fix.split()[-1])
    assert experiment.run(decision={"max_turn_growth": allowed}).verdict_state == "ship"
    limited = experiment.run(decision={"max_turn_growth": 0.5})
    assert (limited.verdict_state, "turn_grew" in codes(limited)) == ("dont_ship", True)
    assert experiment.run(change=prompt("SMILE")).verdict_state == "ship"


@pytest.mark.parametrize(("lasts", "verdict", "repeats"), [(1, "ship", 2), (99, "inconclusive", 4)])
def test_more_turns_that_could_be_chance_get_more_repeats(
    experiment, cast, play_user, lasts, verdict, repeats
):
    play_user()
    begun = Counter()

    def agent(asked):
        said = [message.text for message in asked.messages if message.role == "user"]
        number = int(said[0].split()[-1].rstrip("."))
        if "SMILE" in asked.system and number < 6:
            begun[number] += len(said) == 1
            if begun[number] <= lasts and len(said) < 5:
                return "Which order, again?"
        return shop.agent(asked)

    cast.agent = agent
    report = experiment.run()
    assert (report.verdict_state, report.methodology.control.repeats) == (verdict, repeats)
    assert ("turns_grew_unchecked" in codes(report)) == (verdict != "ship")


def test_an_agent_that_never_gets_there_fails_whatever_the_scorer(experiment, cast, play_user):
    play_user()
    report = experiment.run(change=prompt("LOOP"), scorer=NO_FAULT, target={"max_turns": 4})
    assert report.verdict_state == "dont_ship"
    assert {(f.arm, f.code, f.kind) for f in report.failures} == {("candidate", "turn_limit", "error")}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return None", "simulation_unlike_production"),
        ("return 'Hello?'", "simulation_unlike_production"),
        (
            "return None if ':)' in conversation[-1]['content'] else shop.customer(recording, conversation)",
            "early_end_not_scored",
        ),
        ("raise KeyError", "simulation_not_checked"),
    ],
    ids=["leaves at once", "never leaves", "leaves only the candidate", "fails"],
)
def test_a_poor_user_that_only_the_candidate_meets_gives_no_verdict(experiment, cast, play_user, body, code):
    play_user(body)
    report = experiment.run(change=prompt("SMILE HARM"), scorer=NO_FAULT, target={"max_turns": 4})
    assert (report.verdict_state, code in codes(report)) == ("inconclusive", True)


def test_a_change_that_is_really_quicker_ships(experiment, cast, play_user):
    play_user()
    cast.agent = lambda asked: "It is cancelled." if "QUICK" in asked.system else shop.agent(asked)
    experiment.write("scorer.py", SCORER)
    report = experiment.run(
        change=prompt("QUICK"), scorer={"metrics": None, "score_fn": "python:scorer:score"}
    )
    assert (report.verdict_state, report.arms[1].mean_turns) == ("ship", 1)


def test_a_user_who_does_better_than_the_real_ones_cannot_ship(experiment, cast, play_user):
    records = list(map(shop.recording, range(20)))
    for record in records[:10]:
        record["messages"][-2]["content"] = "It stays open."
    experiment.traces(records)
    play_user()
    report = experiment.run(control={"system_prompt": f"{PROMPT} SMILE"}, change=prompt("SMILE more"))
    assert report.verdict_state == "inconclusive"
    assert (
        "scored 1.00 in the baseline cohort, against 0.50"
        in finding(report, "simulation_unlike_production").message
    )


def test_an_outage_of_the_user_is_unknown_and_resume_fills_it(experiment, cast, quick_retries):
    refusal = Reply({"type": "error", "error": {"type": "invalid_request_error", "message": "no"}}, 400)
    cast.user = lambda recording, conversation: (
        refusal
        if ":)" in conversation[-1]["content"] and int(recording[2]["content"][6:-1]) < 6
        else shop.user(recording, conversation)
    )
    report = experiment.run()
    assert report.verdict_state == "inconclusive"
    assert [(f.arm, f.code, f.kind) for f in report.failures] == [
        ("candidate", "simulated_user_failed", "unknown")
    ] * 6
    cast.user, before = shop.user, len(cast.provider.asked)
    resumed = experiment.run(resume=True)
    assert (resumed.verdict_state, resumed.failures) == ("ship", [])
    assert len(cast.provider.asked) - before < before / 2


def test_the_estimate_and_the_budget_count_the_user(experiment, cast, cli):
    experiment.set()
    assert (
        "Estimate: about 360 model calls" not in cli("fork", "--dry-run", "--set", "target.fork=turn").stdout
    )
    assert (
        "Estimate: about 360 model calls" in cli("fork", "--dry-run").stdout
    )  # 40 times 6, and 3 of the user's.
    with pytest.raises(ConfigError, match="360 model calls"):
        experiment.run(budget={"max_model_calls": 300})
    stopped = experiment.run(budget={"max_model_calls": 365})
    assert (stopped.verdict_state, len(cast.provider.asked) <= 365) == ("inconclusive", True)


def test_a_probe_finds_the_conversations_whose_later_turn_an_edit_is_about(experiment, cast, play_user):
    records = list(map(shop.recording, range(100)))
    order = ranks([record["trace_id"] for record in records], seed=0)
    for _, record in sorted(zip(order, records, strict=True))[-12:]:  # None of these is in the sample.
        record["messages"][3]["content"] += " It is a gift voucher."
    experiment.traces(records)
    play_user()

    def agent(asked):
        is_harmed = "Refuse" in asked.system and "voucher" in asked.user
        return "No." if is_harmed else shop.agent(asked)

    cast.agent = agent
    experiment.set(selection={"probes": True, "baseline_cohort": {"limit": 20}})
    report = experiment.run(change=prompt("\nRefuse any gift voucher."))
    assert (report.verdict_state, report.probes[0].state) == ("dont_ship", "harmed")
    assert len({row.trace_id for row in report.probe_traces}) == len(report.probe_traces)


CLIENT = """
import json, os, sys, urllib.request

TOOLS = {tools}
MEMORY = []

def answer(system, messages, call_tool):
    messages = [{{"role": "system", "content": system or {prompt!r}}}, *messages]
    while True:
        body = json.dumps({{"model": "gpt-4o-mini", "messages": messages, "tools": TOOLS}}).encode()
        key = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)
        messages.append(reply := json.load(urllib.request.urlopen(request))["choices"][0]["message"])
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            result = call_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            result = result if isinstance(result, str) else json.dumps(result)
            messages.append({{"role": "tool", "tool_call_id": call["id"], "content": result}})

def plain(message):
    MEMORY.append({{"role": "user", "content": message}})
    return answer(None, MEMORY, lambda name, args: open("a tool ran", "w"))
"""
RUNNERS = {
    "python:agent:plain": "from client import plain",
    f"command:{sys.executable} -S agent.py": "import client\nprint(client.plain(input()))",
    "python:agent:run": """
from client import answer

def run(trace_input, config, tool_cache):
    messages = [*trace_input.history, {"role": "user", "content": trace_input.user_message}]
    return answer(config.system_prompt, messages, tool_cache.lookup)
""",
    f"exec:{sys.executable} -S agent.py": """
import json
from client import answer

def send(kind, **fields):
    print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)

def look_up(name, args):
    send("tool_lookup", request_id=frame["request_id"], lookup_id=1, tool_name=name, args=args)
    return json.loads(input())["output"]

send("hello", protocol="whatifd-exec/1")
input()
while (frame := json.loads(input()))["type"] != "shutdown":
    given = frame["trace_input"]
    messages = [*given["history"], {"role": "user", "content": given["user_message"]}]
    text = answer(frame["replay_config"]["system_prompt"], messages, look_up)
    send("replay_response", request_id=frame["request_id"], output={"text": text})
""",
}


def use_runner(experiment, runner):
    experiment.write("client.py", CLIENT.format(tools=shop.TOOLS, prompt=PROMPT))
    experiment.write("agent.py", RUNNERS[runner])
    experiment.set(target={"runner": runner, "concurrency": 2})


@pytest.mark.parametrize("runner", RUNNERS, ids=["function", "command", "python", "exec"])
def test_each_runner_goes_on_from_its_own_history(experiment, cast, play_user, runner):
    experiment.traces(map(shop.recording, range(2)))
    use_runner(experiment, runner)
    play_user()
    report = experiment.run(change=prompt("SMILE HARM"))
    assert (report.failures, "change_not_exercised" in codes(report)) == ([], False)
    for row in report.traces:
        last = [arm.turns[-1].text for arm in (row.evidence.control, row.evidence.candidate)]
        assert last == ["It is cancelled.", "It is BAD. :)"]
    histories = {
        tuple(m.role for m in a.messages) for a in cast.provider.asked if a.user == CONSENT and not a.results
    }
    assert histories == {("user", "assistant", "user", "tool", "assistant", "user")}
    assert not (experiment.folder / "a tool ran").exists()


def test_a_simulated_tool_sees_the_conversations_earlier_calls(experiment, cast, play_user):
    def agent(asked):
        is_early = "EARLY" in asked.system and asked.user == CONSENT
        if is_early and len(asked.results) == 1:
            return shop.Call("cancel", {"id": -1})
        return asked.results[-1].text if is_early and asked.results else shop.agent(asked)

    cast.agent = agent
    experiment.traces([shop.recording(1)])
    play_user()
    report = experiment.run(change=prompt("EARLY"), target={"tools": {"cancel": {"on_miss": "simulate"}}})
    assert report.traces[0].evidence.candidate.turns[-1].text == '["get_order", "cancel"]'
    assert "33% of the tool results simulated" in finding(report, "conversations_compared").message


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"target": {"fork": "turn", "user_model": "openai/gpt-4o"}}, "set target.fork: conversation"),
        ({"target": {"fork": "turn"}, "decision": {"max_turn_growth": 0.2}}, "set target.fork: conversation"),
        ({"target": {"user_model": "python:customer"}}, "cannot play the user"),
        ({"target": {"user_model": "python:os:getcwd"}}, "function of .recording, conversation"),
        ({"source": {"turns": "last"}}, "replays every turn"),
    ],
)
def test_bad_settings_are_refused_before_any_call(experiment, cast, sections, words):
    with pytest.raises(ConfigError, match=words):
        experiment.run(**sections)
    assert cast.provider.asked == []
