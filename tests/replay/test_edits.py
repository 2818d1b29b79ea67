"""Which edits count as tested, and which control they lead to."""

import sys
import venv

import pytest

from tests.project import Experiment, codes, finding, trace
from tests.replay.harness import commit, outcomes, replay, write
from whatifd import ConfigError

AGENT = """
import pathlib, whatifd
from limits import RETRIES, WORD

@whatifd.replayable
def lookup(order):
    return RETRIES

class Bot:
    def answer(self):
        return WORD + pathlib.Path("prompt.txt").read_text()

    def unused(self):
        return "dead"

def run(trace, config, tools):
    lookup(int(trace.user_message.split()[-1]))
    return Bot().answer() + str(config.system_prompt)
"""
CHILD = """
import json, sys
print(json.dumps({"v": 1, "type": "hello", "protocol": "whatifd-exec/1"}), flush=True)
for frame in map(json.loads, sys.stdin):
    if frame["type"] == "replay_request":
        prompt = frame["replay_config"].get("system_prompt") or open("prompt.txt").read()
        obeyed = prompt.removeprefix("Reply with only the word ") if "only the word" in prompt else "Good"
        output = {"text": "BAD" if "HARM" in prompt else obeyed}
        print(json.dumps({**frame, "type": "replay_response", "output": output}), flush=True)
"""
FILES = {
    ".gitignore": "built.txt\n__pycache__\n",
    "agent.py": AGENT,
    "child.py": CHILD,
    "limits.py": "RETRIES = 3\nWORD = 'Good'\n",
    "prompt.txt": "",
    "unread.json": "1",
    "pyproject.toml": "[project]\ndependencies = ['a']\n",
    "requirements.txt": f"pytest=={pytest.__version__}\n",
}
CHANGE = {"system_prompt": "Be kind."}
EXEC = {"runner": f"exec:{sys.executable} -S child.py", "tools": {"lookup": {"run": True}}}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment = Experiment(tmp_path)
    experiment.traces(trace(number, tool=True) for number in range(20))
    experiment.set(
        change=None,
        target={"runner": "python:agent:run", "concurrency": 1},
        scorer={"metrics": [{"name": "fine", "check": {"not_contains": "BAD"}}]},
    )
    commit(tmp_path, FILES)
    return experiment


def edit(shop, *edits):
    for file, old, new in edits:
        path = shop.folder / file
        shop.write(file, path.read_text(encoding="utf-8").replace(old, new) if old else new)


def test_edits_that_nothing_ran_are_named_and_cannot_ship_alone(shop):
    edit(
        shop,
        ("agent.py", "dead", "still dead"),
        ("agent.py", "pathlib, whatifd", "os, pathlib, whatifd  # Tidy."),
        ("agent.py", "return RETRIES", "return os.nope(RETRIES)"),
        ("limits.py", "3", "0"),
        ("unread.json", "", "2"),
        ("requirements.txt", "", "pytest==999\n"),
    )
    message = finding(shop.run(), "change_not_exercised").message
    for name in ("Bot.unused in", "lookup in", "RETRIES in limits.py", "unread.json", "version of pytest"):
        assert name in message


@pytest.mark.parametrize(
    "real", [("limits.py", "Good", "Fine"), ("prompt.txt", "", "!"), ("agent.py", "WORD +", "WORD * 2 +")]
)
def test_dead_code_and_tests_beside_a_real_edit_ship(shop, real):
    linting = ("pyproject.toml", "[project]", "[tool.ruff]\nfix = true\n[project]")
    edit(shop, real, linting, ("agent.py", "dead", "still dead"), ("tests/test_a.py", "", "pass"))
    report = shop.run()
    assert (report.verdict_state, report.methodology.control.verified) == ("ship", True)
    assert finding(report, "edits_not_exercised").message.endswith(": Bot.unused in agent.py.")


BRANCHES = """
import limits
def run(trace, config, tools):
    if "refund" in trace.user_message:
        return "Refunded"
    elif trace.user_message:
        return "Good"
"""


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ('"Refunded"', "limits.NEW", "inconclusive"),
        ('"Good"', "limits.NEW", "ship"),
        ('"refund"', '"refunds"', "inconclusive"),
        ("elif trace.user_message", "elif trace.user_message.strip()", "ship"),
    ],
)
def test_an_edit_in_a_branch_is_tested_only_if_that_was_taken(shop, old, new, verdict):
    commit(shop.folder, {"agent.py": BRANCHES})
    edit(shop, ("agent.py", old, new), ("limits.py", "WORD", "NEW"))
    report = shop.run()
    assert report.verdict_state == verdict
    assert verdict == "ship" or "a branch of run in" in finding(report, "change_not_exercised").message


@pytest.mark.parametrize(
    ("old", "new", "name"), [("def fetch(): return 1", "", "definition of fetch"), ("'db'", "None", "URL")]
)
def test_what_only_a_tool_needs_is_untested(shop, old, new, name):
    agent = AGENT.replace("return RETRIES", "import db\n    return fetch()")
    source = agent + "def fetch(): return 1\nURL = 'db'\n"
    commit(shop.folder, {"agent.py": source, "db.py": "import agent\nagent.URL"})
    edit(shop, ("agent.py", old, new))
    assert f"{name} in agent.py" in finding(shop.run(), "change_not_exercised").message


@pytest.mark.parametrize(
    ("file", "read"),
    [("setup.py", "from setup import WORD"), ("pyproject.toml", "WORD = open('pyproject.toml').read()")],
)
def test_a_file_named_like_a_list_of_packages_may_be_the_agents_own(shop, file, read):
    commit(shop.folder, {"limits.py": f"RETRIES = 3\n{read}", file: "WORD = 'Good'"})
    edit(shop, (file, "Good", "Fine"))
    report = shop.run()
    assert (report.verdict_state, report.methodology.control.verified) == ("ship", True)


@pytest.mark.parametrize(("word", "verdict"), [("BAD", "inconclusive"), ("Fine", "ship")])
@pytest.mark.parametrize("slip", ["named mode", "renamed runner"])
def test_a_control_that_runs_the_edit_is_unverified(shop, slip, word, verdict):
    edit(shop, ("limits.py", "Good", word))
    if slip == "named mode":
        shop.set(control={"mode": "replay"})
    else:
        (shop.folder / "agent.py").rename(shop.folder / "bot.py")
        shop.set(target={"runner": "python:bot:run"})
    report = shop.run(change=CHANGE)
    assert (report.verdict_state, report.methodology.control.verified) == (verdict, False)
    assert "control:" in finding(report, "control_shares_edits").fix


def test_a_note_does_not_take_an_ignored_file_from_the_control(shop):
    commit(shop.folder, {"limits.py": "RETRIES, WORD = 3, open('built.txt').read()", "built.txt": "Good"})
    edit(shop, ("notes.txt", "", "Call Jo."), ("scratch.md", "", "Call Al."))
    report = shop.run(change=CHANGE)
    assert (report.verdict_state, report.methodology.control.verified) == ("ship", True)


def test_a_file_that_only_another_process_reads_is_tested(shop):
    child = "subprocess.check_output([sys.executable, '-S', 'helper.py'], text=True)"
    source = f"import subprocess, sys\nRETRIES, WORD = 3, {child}"
    commit(shop.folder, {"limits.py": source, "helper.py": "print('Good')"})
    edit(shop, ("helper.py", "Good", "Fine"))
    assert shop.run().verdict_state == "ship"


@pytest.mark.parametrize(
    ("file", "text", "target", "verdict"),
    [
        ("prompt.txt", "Be kind.", {}, "ship"),
        ("unread.json", "2", {}, "inconclusive"),
        ("prompt.txt", "Reply with only the word Fine.", {}, "ship"),
        ("unread.json", "2", {"tested_elsewhere": ["unread.json"]}, "ship"),
        ("prompt.txt", "Be kind.", {"runner": f"exec:{sys.executable} child.py"}, "ship"),
        ("ideas.txt", "Be kind.", {}, "inconclusive"),
    ],
    ids=["needed", "not needed", "shown in the answers", "waived", "seen to be read", "not named"],
)
def test_an_edit_needs_other_proof_where_no_call_comes_through_the_relay(shop, file, text, target, verdict):
    edit(shop, (file, "", text))
    report = shop.run(target=EXEC | target)
    assert (report.verdict_state, "change_not_exercised" in codes(report)) == (verdict, verdict != "ship")


def test_an_exec_runner_may_say_which_keys_it_applied(shop):
    edit(shop, ("child.py", '"output": output', '"output": output, "keys_read": ["system_prompt"]'))
    report = shop.run(target=EXEC, change=CHANGE | {"model": "other"})
    assert "The new model made" in finding(report, "change_not_exercised").message


def test_the_builtin_runner_names_the_code_that_it_did_not_run(shop, anthropic):
    edit(shop, ("limits.py", "Good", "BAD"))
    report = shop.run(target={"runner": "builtin"}, change=CHANGE)
    assert "limits.py" in finding(report, "edits_not_exercised").message


@pytest.mark.parametrize(("python", "message"), [("no/python", "no program"), (sys.executable, "too")])
def test_a_control_python_that_cannot_be_the_bases(shop, python, message):
    with pytest.raises(ConfigError, match=f"control.python: .*{message}"):
        shop.run(control={"python": python})


@pytest.mark.parametrize("workers", ["fork", "fresh"])
def test_another_interpreter_gains_only_whatifd_and_survives_a_hang(tmp_path, monkeypatch, workers):
    monkeypatch.setenv("WHATIFD_WORKERS", workers)
    venv.create(tmp_path / "own", symlinks=True)
    source = (
        "import importlib.util as u, time, whatifd\ndef run(t, c, tools): return str(eval(t.user_message))"
    )
    write(tmp_path, {"agent.py": source})
    target = {"python": "own/bin/python", "concurrency": 1}
    replays = replay(tmp_path, "time.sleep(60)", "u.find_spec('psutil')", target=target, seconds=1)
    assert outcomes(replays) == ["runner_timeout", "None"]
