"""Which edits a run may Ship on, from the marks of a real Python or Node process."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.project import Experiment
from tests.replay.harness import commit, write
from whatifd import git
from whatifd.config import load_config
from whatifd.experiment.edits.coverage import coverage_of
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.observed import Observed
from whatifd.replay.workers.coverage import ProgramMarks

# The model gives its final reply at once, as it does behind the relay.
PYTHON = """
import sys
from limits import TURNS
RATE = 3
FEE = RATE * 2
NAME = "Shop"
GREETING = "Hello"

def create(messages, **settings):
    return {"text": GREETING + NAME, "calls": []}

def price(order):
    import db
    return FEE + len(open("prices.json").read())

def get_order(order):
    return price(order), NAME

def shorten(result):
    return result[:500]

def fetch(order):
    return "stock"

STOCK = dict(name="get_stock", run=fetch, check=lambda order: order > 0)

def report():
    return "unused"

def answer(question):
    messages = [question.strip()]
    if not question: messages = []
    elif question == "never": messages = ["rare"]
    for step in range(TURNS):
        try:
            reply = create(messages, tools=[STOCK], recursion_limit=25)
        except OSError:
            return "Sorry"
        seen = [str(call) for call in reply.get("tool_calls", [])]
        if not reply["calls"]:
            return reply["text"]
        messages.append(shorten(globals()[reply["calls"][0]](1)))
    raise RuntimeError

if __name__ == "__main__":
    print(answer(sys.stdin.read()))
"""
NODE = """
const RATE = 3; // 💶
const FEE = RATE * 2;
const GREETING = "Hello";
const create = (messages, settings) => ({ text: GREETING, calls: [] });

function getOrder(order) {
  return FEE + order;
}

function answer(question) {
  const messages = [question.trim()];
  if (question === "never") {
    messages.pop();
  }
  for (let step = 0; step < 5; step++) {
    try {
      const reply = create(messages, { maxSteps: 8 });
      if (!reply.calls.length) return reply.text;
      messages.push(String(getOrder(1)).slice(0, 500));
    } catch (error) {
      return "Sorry";
    }
  }
}
console.log(answer("Hi"));
"""
SHELL = """
prompt="Use get_order when asked."
get_order() {
  echo shipped
}
for step in $(seq 5); do echo "$prompt"; done
"""
FILES = {
    "app.py": PYTHON,
    "limits.py": "STEPS = 5\nTURNS = STEPS\n",
    "db.py": "HOST = 1",
    "prices.json": "[1]",
    "app.mjs": NODE,
    "app.sh": SHELL,
}
COMMANDS = {"py": [sys.executable, "-B", "app.py"], "mjs": ["node", "app.mjs"], "sh": ["sh", "app.sh"]}
BESIDE = {"py": ("app.py", "Hello", "Hi"), "mjs": ("app.mjs", "Hello", "Hi"), "sh": ("app.sh", "Use", "Call")}


def marks_of(argv, folder):
    marks = ProgramMarks(argv, str(folder), str(folder), folder.parent / "marks")
    env = os.environ | marks.environment({})
    subprocess.run(argv, cwd=folder, env=env, input=b"Hi", check=True, capture_output=True)
    ran = marks.code_ran()
    marks.close()
    return set(ran or "*")


@pytest.fixture(scope="module")
def coverage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coverage") / "project"
    folder.mkdir()
    path = Experiment(folder).set(change=None, target={"runner": "exec:sh app.sh"})
    commit(folder, FILES)
    at_base = {kind: marks_of(argv, folder) for kind, argv in COMMANDS.items() if shutil.which(argv[0])}

    def run(kind, *edits, waive=(), **seen):
        if kind not in at_base:
            pytest.skip(f"{COMMANDS[kind][0]} is not installed")
        files = dict(FILES)
        for file, old, new in edits:
            assert old in files[file]
            files[file] = files[file].replace(old, new, 1)
        write(folder, files)
        config = load_config(path)
        seen = {"tools": {"get_order"}, "hides_tools": True, "requests_differ": True} | seen
        observed = Observed(candidate=marks_of(COMMANDS[kind], folder), control=at_base[kind], **seen)
        target = config.target.model_copy(update={"tested_elsewhere": waive})
        return coverage_of(CodeEdits(config, "HEAD", git.changed_files(folder, "HEAD")), observed, target)

    return run


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("app.py", "price(order), NAME", "None", "get_order in app.py"),
        ("app.py", "FEE + len", "-len", "price in app.py"),
        ("app.py", "RATE = 3", "RATE = 0", "the definition of RATE in app.py"),
        ("app.py", '"stock"', "None", "fetch in app.py"),
        ("app.py", "order > 0", "False", "the definition of STOCK in app.py"),
        (
            "app.py",
            "question.strip()",
            "'' if 'refund' in question else question",
            "a branch of answer in app.py",
        ),
        ("db.py", "1", "2", "db.py"),
        ("prices.json", "1", "2", "prices.json"),
        ("app.py", ":500", ":5", "shorten in app.py"),
        ("app.py", "messages.append(", "print(", "a branch of answer in app.py"),
        ("app.py", "    raise RuntimeError\n", "", "a branch of answer in app.py"),
        ("app.py", "str(call)", "None", "the tool loop in app.py"),
        ("app.py", '"rare"', '"BAD"', "a branch of answer in app.py"),
        ("app.py", '== "never"', '!= "Hi"', "a branch of answer in app.py"),
        (
            "app.py",
            "    for step",
            "    if 'refund' in question: return 'No'\n    for step",
            "a branch of answer in app.py",
        ),
        ("app.py", 'not reply["calls"]', "True", "a branch of answer in app.py"),
        ("app.py", "range(TURNS)", "range(1)", "the tool loop in app.py"),
        ("app.py", "limit=25", "limit=2", "the tool loop in app.py"),
        ("app.py", "limit=25", "limit=25, max_turns=1", "the tool loop in app.py"),
        ("limits.py", "5", "1", "the tool loop in limits.py"),
        ("app.mjs", "FEE + order", "FEE - order", "line 8 of app.mjs"),
        ("app.mjs", "RATE = 3", "RATE = 0", "line 2 of app.mjs"),
        ("app.mjs", "0, 500", "0, 5", "line 20 of app.mjs"),
        ("app.mjs", "    messages.pop();\n", "", "line 14 of app.mjs"),
        ("app.mjs", '=== "never"', '!== "Hi"', "line 13 of app.mjs"),
        ("app.mjs", "  for (", "  if (question > 'Z') return 'No';\n  for (", "line 16 of app.mjs"),
        ("app.mjs", "step < 5", "step < 1", "the tool loop in app.mjs"),
        ("app.mjs", "maxSteps: 8", "maxSteps: 1", "the tool loop in app.mjs"),
        ("app.sh", "shipped", "lost", "line 4 of app.sh"),
    ],
)
def test_an_edit_that_the_agent_can_reach_must_run(coverage, file, old, new, name):
    kind = file.removeprefix("app.") if file.startswith("app.") else "py"
    found = coverage(kind, (file, old, new), BESIDE[kind])
    assert (found.unrun, bool(found.ran)) == ([name], True)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("app.py", "    for step", "    if question: messages.append('!')\n    for step"),
        ("app.py", "question.strip()", "question.lower()"),
        ("app.py", "question.strip()", "max(question, key=lambda letter: -ord(letter))"),
        ("app.py", '"get_stock"', '"stock_of"'),
        ("app.py", "limit=25", "limit=50, temperature=0"),
        ("app.py", '"Sorry"', '"Try again"'),
        ("app.py", '"unused"', '"still unused"'),
        ("app.py", "    return price", "    # Tidy.\n    return price"),
        ("app.py", '"Shop"', '"Store"'),
        ("limits.py", "5", "9"),
        ("app.mjs", "  for (", "  if (question) messages.push('!');\n  for ("),
        ("app.mjs", "question.trim()", "question"),
        ("app.mjs", "step < 5", "step < 9"),
        ("app.mjs", '"Sorry"', '"Try again"'),
        ("app.mjs", "  return FEE", "  // Tidy.\n  return FEE"),
        ("app.mjs", "  return FEE + order;\n", "\treturn FEE\n + order;\r\n"),
        ("app.sh", "asked", "needed"),
    ],
)
def test_a_harmless_twin_is_no_obstacle(coverage, file, old, new):
    kind = file.removeprefix("app.") if file.startswith("app.") else "py"
    found = coverage(kind, (file, old, new), BESIDE[kind])
    assert (found.unrun, found.unproved, bool(found.ran)) == ([], [], True)


@pytest.mark.parametrize(("kind", "edit"), [("sh", BESIDE["sh"]), ("py", ("app.py", '"Shop"', '"Call"'))])
def test_an_edit_that_may_only_serve_a_tool_must_show_an_effect(coverage, kind, edit):
    assert coverage(kind, edit, requests_differ=False).unproved
    assert coverage(kind, edit, requests_differ=False, new_words={"Call"}).ran
    assert coverage(kind, edit, requests_differ=False, hides_tools=False).ran


@pytest.mark.parametrize("entry", ["get_order in app.py", "*.py", "./app.py "])
def test_an_edit_may_be_tested_elsewhere(coverage, entry):
    found = coverage("py", ("app.py", "price(order), NAME", "None"), waive=[entry])
    assert (found.unrun, found.waived) == ([], ["get_order in app.py"])


def test_a_tool_that_only_moved_is_no_edit(coverage):
    body = "def shorten(result):\n    return result[:500]\n"
    for cut, unrun in (("500", []), ("5", ["shorten in limits.py"])):
        moved = ("limits.py", "STEPS = 5", f"{body.replace('500', cut)}STEPS = 5")
        assert coverage("py", ("app.py", body, "from limits import shorten\n"), moved).unrun == unrun


def test_the_body_of_a_new_tool_is_only_named(coverage):
    edit = (
        ("app.py", "def report", "def track(order): ...\ndef report"),
        ("app.py", "seen =", "track; seen ="),
    )
    found = coverage("py", *edit, new_tools={"track"}, hides_tools=False)
    assert (found.unrun, found.untested) == ([], ["track in app.py"])


@pytest.mark.parametrize(("source", "code"), [("raise SystemExit(3)", 3), ("1 / 0", 1), ("def", 1), ("", 0)])
def test_a_watched_script_ends_as_it_would(tmp_path, source, code):
    write(tmp_path, {"app.py": f"import sys; print(__name__, __file__, sys.argv, sys.path[0])\n{source}"})
    marks = ProgramMarks(COMMANDS["py"], str(tmp_path), str(tmp_path), tmp_path / "marks")
    plain, watched = (
        subprocess.run(COMMANDS["py"], cwd=tmp_path, env=os.environ | more, capture_output=True, check=False)
        for more in ({}, marks.environment({}))
    )
    assert (watched.returncode, watched.stdout) == (code, plain.stdout)
    assert watched.stderr.splitlines()[-1:] == plain.stderr.splitlines()[-1:]
