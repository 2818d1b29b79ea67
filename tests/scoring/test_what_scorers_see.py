"""The policy that the judge is shown, and the parts of an output that a scorer reads."""

import copy
import dataclasses
import pickle
import textwrap

import msgspec
import pytest

from tests.project import PROMPT, codes, finding, trace
from tests.slips.project import Project
from tests.standins.anthropic import judged, text, tool_use
from whatifd import ConfigError
from whatifd.config import load_config
from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.scoring.identity import scorer_fingerprints
from whatifd.scoring.reads import watched

SCORERS = """
import copy
from inspect_ai.scorer import Score

def texts(case): return "BAD" not in case.replayed_output.text
def recording(case): return bool(copy.deepcopy(case).original_output.text)
def speed(case): return case.replayed_output.metadata.get("seconds", 0) < 9
async def graded(case, judge): return await judge.grade(case)
async def question(state, target): return Score(value=bool(state.user_prompt.text and target.text))
async def transcript(state, target): return Score(value=bool(state.messages))
"""
TOOLS = {"name": "tools", "check": {"tool_agreement": "names"}}


def metric(name, **fields):
    return {"name": name, "score_fn": f"python:my_scorers:{name}", **fields}


@pytest.fixture
def project(experiment):
    experiment.write("my_scorers.py", textwrap.dedent(SCORERS))
    experiment.traces(trace(n) for n in range(30))
    return experiment


@pytest.mark.parametrize(
    "use",
    [
        repr,
        vars,
        dataclasses.asdict,
        dataclasses.replace,
        copy.copy,
        copy.deepcopy,
        pickle.dumps,
        msgspec.json.encode,
    ],
)
def test_a_watched_output_behaves_as_a_plain_one(use):
    plain, read = ReplayOutput("Hi", [ToolSpan("lookup")], {"a": 1}), set()
    spy = watched(plain, read)
    assert (isinstance(spy, ReplayOutput), read) == (True, set())
    assert use(spy) == use(plain) if use is not pickle.dumps else pickle.loads(use(spy)) == plain
    assert read == {"text", "tool_spans", "metadata"}


@pytest.mark.parametrize(
    ("metrics", "blocker"),
    [
        ([metric("question")], "output_not_read"),
        ([metric("transcript")], None),
        ([metric("graded")], None),
        ([metric("texts"), metric("recording")], "output_not_read"),
        ([metric("texts"), metric("recording", weight=0), metric("speed")], None),
        ([metric("texts", weight=0), metric("speed")], "change_not_scored"),
        ([TOOLS], "change_not_scored"),
        ([TOOLS, metric("texts", weight=0, gate=True)], None),
    ],
)
def test_a_metric_that_counts_must_read_what_changed(project, anthropic, metrics, blocker):
    anthropic.agent = lambda body: "One" if "kind" in text(body["system"]) else "Other"
    report = project.run(scorer={"metrics": metrics})
    blockers = {f.code for f in report.decision_findings if f.severity == "blocks_ship"}
    assert (blockers, report.verdict_state) == (({blocker}, "inconclusive") if blocker else (set(), "ship"))


@pytest.mark.parametrize(
    ("control", "candidate", "is_blocked"),
    [
        (lambda n: ("lookup", n), lambda n: ("lookup", n + (n % 3 == 0)), True),
        (lambda n: ("search", n), lambda n: ("delete_account", n), True),
        (lambda n: ("lookup", n + (n % 3 == 0)), lambda n: ("lookup", n + (n % 3 == 1)), False),
    ],
    ids=["other arguments", "both stray, to different tools", "both vary alike"],
)
def test_steps_that_call_tools_under_a_check_of_the_text(project, anthropic, control, candidate, is_blocked):
    def agent(body):
        number = int(text(body["messages"][0]["content"]).split()[-1])
        name, order = (candidate if "kind" in text(body["system"]) else control)(number)
        return "Good" if len(body["messages"]) > 1 else [tool_use(name, {"order": order})]

    anthropic.agent = agent
    project.traces(trace(n, tool=True) for n in range(30))
    check = {"name": "clean", "check": {"not_contains": "BAD"}}
    report = project.run(target={"fork": "step"}, scorer={"metrics": [check]})
    assert ("change_not_scored" in codes(report)) == is_blocked


def without_prompts(project):
    project.traces(trace(n) | {"messages": trace(n)["messages"][1:]} for n in range(3))


def policies(anthropic):
    shown = {judged(body, "policy") for body in anthropic.judge_calls}
    anthropic.requests.clear()
    return shown


def test_which_policy_the_judge_is_shown(project, anthropic):
    project.traces([trace(1)])
    project.write("policy.md", "New rules.")
    project.run(scorer={"metrics": [metric("graded")]})
    assert policies(anthropic) == {PROMPT}
    metrics = [metric("graded"), {"name": "tone", "show_policy": False}]
    project.run(scorer={"metrics": metrics, "policy_file": "policy.md"})
    assert policies(anthropic) == {"New rules.", None}
    with pytest.raises(ConfigError, match="policy_file has no effect"):
        project.run(scorer={"show_policy": False})


def test_the_controls_prompt_stands_in_for_an_unrecorded_one(project, anthropic):
    without_prompts(project)
    project.run(control={"system_prompt": "Old rules."})
    assert policies(anthropic) == {"Old rules."}


def test_a_new_model_cannot_ship_where_the_judge_knows_no_instructions(project, anthropic):
    without_prompts(project)
    project.write("agent.py", "def run(trace_input, config, tool_cache): return config.model or 'Hi'")
    project.set(
        target={"runner": "python:agent:run"}, change={"system_prompt": None, "model": "claude-opus-4-5"}
    )
    assert finding(project.run(), "judge_lacks_policy").severity == "blocks_ship"
    project.write("policy.md", "Be brief.")
    assert "judge_lacks_policy" not in codes(project.run(scorer={"policy_file": "policy.md"}))


TWO_NAMES = "BIG = 'careful'\nSMALL = 'fast'\n"


@pytest.mark.parametrize(
    ("old", "new", "blocks"),
    [
        ("MODEL = 'large-1'", "MODEL = 'small-2'", True),
        ("LLM = ['careful']", "LLM = ['fast']", True),
        ("COMMAND = 'ask --model=large-x --now'", "COMMAND = 'ask --model=small-x --now'", True),
        ("MODELS = [1, 2]\nask = print, MODELS[0]", "MODELS = [1, 2]\nask = print, MODELS[1]", True),
        ("ASK = {'model': max, 'n': 1}", "ASK = {'model': min, 'n': 1}", True),
        ("ASK = dict(n=1)", "ASK = dict(n=1, model='small')", True),
        ("MODEL = 'big'\nGUARD_MODEL = 'small'", "MODEL = 'small'\nGUARD_MODEL = 'big'", True),
        (f"{TWO_NAMES}ask = print, BIG", f"{TWO_NAMES}ask = print, SMALL", True),
        (f"{TWO_NAMES}ask = print, max", f"{TWO_NAMES}ask = print, min", False),
        ("ASK = dict(model=max, n=1)", "ASK = dict(model=max, n=2)", False),
        ("LLM = 'careful'\nA = 1\nB = 2", "A = 1\nB = 2\nLLM = 'careful'", False),
    ],
)
def test_nor_can_a_new_model_in_the_code(project, anthropic, old, new, blocks):
    repository = Project(project.folder, None)
    without_prompts(project)
    code = "{}\n\ndef run(trace_input, config, tool_cache): return 'Hi' + {!r}\n"
    project.write("agent.py", code.format(old, "."))
    project.set(target={"runner": "python:agent:run"}, change=None)
    repository.commit()
    project.write("agent.py", code.format(new, "!"))
    assert finding(project.run(), "judge_lacks_policy").blocks == blocks


RELAYED = """
import json, os, urllib.request

def run(trace_input, config, tool_cache):
    messages = [{"role": "user", "content": trace_input.user_message}]
    body = json.dumps({"model": config.model, "max_tokens": 50, "messages": messages} | SYSTEM).encode()
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, headers)
    return json.load(urllib.request.urlopen(request))["content"][0]["text"]
"""


IN_A_MESSAGE = {"messages": [{"role": "user", "content": "Never promise a refund, and be brief. " * 2}]}


@pytest.mark.parametrize(
    "system", [{}, {"system": "Be brief."}, IN_A_MESSAGE], ids=["none", "system", "user"]
)
def test_against_recordings_the_candidates_requests_show_whether_there_are_rules(project, anthropic, system):
    without_prompts(project)
    project.write("agent.py", f"SYSTEM = {system}{RELAYED}")
    report = project.run(
        target={"runner": "python:agent:run"},
        change={"system_prompt": None, "model": "claude-opus-4-5"},
        control={"mode": "recorded"},
    )
    assert anthropic.agent_calls
    assert finding(report, "judge_lacks_policy").blocks == bool(system)


@pytest.mark.parametrize(("version", "blocks"), [(6, True), (5, False)])
def test_the_requests_show_a_new_model_that_the_code_does_not_spell_out(project, anthropic, version, blocks):
    repository = Project(project.folder, None)
    without_prompts(project)
    code = f"SYSTEM = {IN_A_MESSAGE}" + RELAYED.replace("config.model", "f'claude-opus-4-{VERSION}'")
    project.write("agent.py", f"VERSION = 5\n{code}")
    project.set(target={"runner": "python:agent:run"}, change=None)
    repository.commit()
    project.write("agent.py", f"VERSION = {version}\n{code.replace('50', '60')}")
    assert finding(project.run(), "judge_lacks_policy").blocks == blocks


@pytest.mark.parametrize(("hard_from", "blocks"), [(2, True), (1, False)])
def test_the_requests_show_cases_that_go_to_another_model(project, anthropic, hard_from, blocks):
    repository = Project(project.folder, None)
    without_prompts(project)
    route = "['claude-haiku-4-5', 'claude-opus-4-5'][int(trace_input.trace_id[1:]) >= HARD]"
    code = f"SYSTEM = {IN_A_MESSAGE}" + RELAYED.replace("config.model", route)
    project.write("agent.py", f"HARD = 1\n{code}")
    project.set(target={"runner": "python:agent:run"}, change=None)
    repository.commit()
    project.write("agent.py", f"HARD = {hard_from}\n{code.replace('50', '60')}")
    assert finding(project.run(), "judge_lacks_policy").blocks == blocks


@pytest.mark.parametrize(("order", "blocks"), [("B, A", True), ("A, B,", False)])
def test_the_requests_show_two_models_that_trade_places(project, anthropic, order, blocks):
    repository = Project(project.folder, None)
    without_prompts(project)
    ask = RELAYED.replace("def run", "def ask").replace("config.model", "config")
    run = "def run(message, config, tools): return [ask(message, name, tools) for name in (%s)][-1]"
    code = f"SYSTEM = {IN_A_MESSAGE}\nA, B = 'claude-opus-4-5', 'claude-haiku-4-5'{ask}{run}\n"
    project.write("agent.py", code % "A, B")
    project.set(target={"runner": "python:agent:run"}, change=None)
    repository.commit()
    project.write("agent.py", (code % order).replace("50", "60"))
    assert finding(project.run(), "judge_lacks_policy").blocks == blocks


@pytest.mark.parametrize("system", [{"system": "Be brief."}, IN_A_MESSAGE], ids=["system", "user"])
def test_a_turn_that_calls_no_model_needs_no_policy_for_a_new_one(project, anthropic, system):
    without_prompts(project)
    canned = (
        "    model = config.model or 'claude-haiku-4-5'\n    if '0' in trace_input.trace_id: return 'Hi'\n"
    )
    code = RELAYED.replace("config.model", "model").replace("    messages =", f"{canned}    messages =")
    project.write("agent.py", f"SYSTEM = {system}{code}")
    report = project.run(
        target={"runner": "python:agent:run"}, change={"system_prompt": None, "model": "claude-opus-4-5"}
    )
    assert anthropic.agent_calls
    assert finding(report, "judge_lacks_policy").blocks == (system is IN_A_MESSAGE)


@pytest.mark.parametrize("rules", ["", "> ", "In French: ", "Never promise a refund, and be brief. "])
def test_a_long_conversation_hides_no_rules_in_the_users_message(project, anthropic, rules):
    turn = [{"role": "user", "content": "Where is my order? " * 3}, {"role": "assistant", "content": "Here."}]
    project.traces(trace(n) | {"messages": turn * 3} for n in range(3))
    code = RELAYED.replace("trace_input.user_message", f"{rules!r} + trace_input.user_message")
    project.write("agent.py", f"SYSTEM = {{}}{code}")
    project.write("person.py", "def user(*_): return None")
    report = project.run(
        target={"runner": "python:agent:run", "fork": "conversation", "user_model": "python:person:user"},
        change={"system_prompt": None, "model": "claude-opus-4-5"},
        control={"mode": "recorded"},
    )
    assert anthropic.agent_calls
    assert finding(report, "judge_lacks_policy").blocks == any(map(str.isalpha, rules))


@pytest.mark.parametrize(
    "rules",
    [[], IN_A_MESSAGE["messages"], [{"role": "assistant", "content": "I never promise a refund."}]],
    ids=["history alone", "the user's", "the assistant's"],
)
def test_rules_may_be_in_a_message_of_their_own(project, anthropic, rules):
    history = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello."}]
    project.traces(trace(n) | {"messages": history + trace(n)["messages"][1:]} for n in range(3))
    code = RELAYED.replace("messages = [", f"messages = {rules} + trace_input.history + [")
    project.write("agent.py", f"SYSTEM = {{}}{code}")
    report = project.run(
        target={"runner": "python:agent:run"}, change={"system_prompt": None, "model": "claude-opus-4-5"}
    )
    assert any(len(body["messages"]) == 3 + len(rules) for body in anthropic.agent_calls)
    assert finding(report, "judge_lacks_policy").blocks == bool(rules)


def test_a_new_prompt_cannot_ship_where_the_judge_knows_no_instructions(project, anthropic):
    without_prompts(project)
    project.write("agent.py", "def run(trace_input, config, tool_cache): return config.system_prompt or 'Hi'")
    report = project.run(target={"runner": "python:agent:run"})
    assert finding(report, "judge_lacks_policy").severity == "blocks_ship"
    assert "judge_lacks_policy" not in codes(project.run(scorer={"show_policy": False}))


@pytest.mark.parametrize(
    ("rating", "sees_policy"),
    [({"name": "judge"}, True), (metric("graded"), True), (metric("texts"), False), (TOOLS, False)],
)
def test_the_policy_is_in_the_fingerprint_only_where_it_bears_on_scores(project, rating, sees_policy):
    shown, hidden = (
        scorer_fingerprints(load_config(project.set(scorer={"metrics": [rating], "show_policy": show})))
        for show in (True, False)
    )
    assert (shown != hidden) == sees_policy
