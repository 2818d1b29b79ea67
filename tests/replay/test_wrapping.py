"""A tool that either arm takes from the recording must not run in the other."""

from contextlib import nullcontext

import pytest

from tests.project import Experiment
from tests.replay.harness import commit, write
from whatifd import ConfigError, git
from whatifd.config import load_config
from whatifd.experiment.edits.wrapping import pair_arms, pair_exec_tools, pair_tools

PLAIN = "def save(row):\n    db.add(row)\n"
WRAPPED = "@whatifd.replayable\n" + PLAIN
METHOD = "class Db:\n    @staticmethod\n{}    async def save(row): ...\nclass File:\n    def save(row): ...\n"
HELPER = "def tool(function):\n    return replayable(function)\n"
LOOKUP = "def run(trace, config, cache):\n    cache.lookup({}, 1)\n"
MARK = "@__import__(\"whatifd\").replayable(name='{}')\n"


def paired(folder, before, after):
    """The base's `tools.py` as the control gets it, where production calls `save`."""
    commit(folder, {"tools.py": before})
    write(folder, after if isinstance(after, dict) else {"tools.py": after})
    with git.checkout(folder, "HEAD") as copy:
        if unpaired := pair_tools(folder, copy, git.changed_files(folder, "HEAD")):
            unpaired.check(["save"])
        return (copy / "tools.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "after",
    [
        "from whatifd import replayable as recorded\n@recorded\n" + PLAIN,
        "NAME = 'save'\n@replayable(name=NAME)\n" + PLAIN.replace("save", "store"),
        {"tools.py": "", "moved.py": WRAPPED},
        {"runner.py": "tools.save = whatifd.replayable(tools.save)"},
        {"runner.py": "TOOLS = [replayable(tool) for tool in (tools.save,)]"},
        {"runner.py": LOOKUP.format("'save'")},
        {"runner.py": "def run(t, c, k, extra=None): k.lookup(args={}, name='save')"},
        {"runner.py": "def store(recording, row): recording.lookup('save', row)"},
        {"tests/runner.py": LOOKUP.format("'save'")},
        {"helper.py": HELPER, "tools.py": "@tool\n" + PLAIN},
    ],
)
def test_the_control_is_wrapped_too(tmp_path, after):
    assert paired(tmp_path, PLAIN, after) == MARK.format("save") + PLAIN


def test_a_method_is_wrapped_next_to_its_def(tmp_path):
    after = METHOD.format("    @replayable(name='put')\n")
    assert paired(tmp_path, METHOD.format(""), after) == METHOD.format("    " + MARK.format("put"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (WRAPPED, PLAIN),
        (WRAPPED, PLAIN.replace("save", "store")),
        (PLAIN + LOOKUP.format("call.name"), PLAIN),
        (PLAIN, PLAIN + LOOKUP.format("call.name")),
        (PLAIN, "@replayable(name=names.SAVE)\n" + PLAIN),
        (PLAIN, PLAIN + "[save] = map(whatifd.replayable, [save])"),
        ("def run(t, c, tools): db.add(1)", WRAPPED),
    ],
)
def test_what_cannot_be_wrapped_stops_the_run(tmp_path, before, after):
    with pytest.raises(ConfigError, match="nothing was replayed"):
        paired(tmp_path, before, after)


@pytest.mark.parametrize(
    "after",
    [
        "",
        PLAIN + LOOKUP.format("'save'"),
        WRAPPED + "@replayable\ndef new_tool(): ...",
        {"tools.py": "", "moved.py": WRAPPED},
    ],
)
def test_a_tool_may_be_removed_looked_up_added_or_moved(tmp_path, after):
    assert paired(tmp_path, WRAPPED, after) == WRAPPED


def test_a_runner_among_the_tests_may_not_stop_wrapping(tmp_path):
    commit(tmp_path, {"tests/runner.py": "tools.save = whatifd.replayable(tools.save)"})
    with pytest.raises(ConfigError, match="nothing was replayed"):
        paired(tmp_path, PLAIN, {"tests/runner.py": ""})


@pytest.mark.parametrize("before", ["save()", "send('tool_lookup')"])
@pytest.mark.parametrize("after", ["save();", "send('tool_lookup');"])
def test_an_exec_runner_must_look_tools_up_in_both_arms_or_neither(tmp_path, before, after):
    commit(tmp_path, {"agent.mjs": before, "README.md": "tool_lookup"})
    write(tmp_path, {"agent.mjs": after})
    with git.checkout(tmp_path, "HEAD") as copy:
        unpaired = pair_exec_tools(tmp_path, copy, git.changed_files(tmp_path, "HEAD"))
    assert (unpaired is None) == after.startswith(before)
    if unpaired:
        with pytest.raises(ConfigError, match="nothing was replayed"):
            unpaired.check(["save"])


@pytest.mark.parametrize(
    ("runner", "use", "stops"),
    [
        ("python:tools:answer", "Agent(tools=[save])", False),
        ("python:tools:answer", "save(message)", True),
        ("python:tools:run", "Agent(tools=[save])", True),
        ("command:python tools.py", "Agent(tools=[save])", False),
    ],
)
def test_the_glue_may_go_where_the_relay_takes_its_place(tmp_path, runner, use, stops):
    agent = f"def answer(message): {use}\ndef run(trace, config, cache): ...\n"
    config = load_config(Experiment(tmp_path).set(target={"runner": runner}))
    commit(tmp_path, {"tools.py": WRAPPED + agent, "glue.py": LOOKUP.format("call.name") + "'tool_lookup'"})
    write(tmp_path, {"tools.py": PLAIN + agent, "glue.py": ""})
    with git.checkout(tmp_path, "HEAD") as copy, pytest.raises(ConfigError) if stops else nullcontext():
        if unpaired := pair_arms(config, copy, git.changed_files(tmp_path, "HEAD")):
            unpaired.check(["save"])
