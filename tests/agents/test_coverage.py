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
from whatifd.experiment.edits.coverage import TOOL_LOOP, coverage_of
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.observed import Observed, SchemaChange, phrases_of
from whatifd.replay.workers.coverage import ProgramMarks

# The model gives its final reply at once, as it does behind the relay.
PYTHON = """
import logging, sys
from limits import TURNS, TAX as DUTY
RATE = 3
FEE = RATE * 2
NAME = "Shop"
GREETING = "Hello"
PROMPT = "Be kind."
SETTINGS = open("settings.yaml").read() + open("rules.txt").read()

def create(messages, **settings):
    return {"text": GREETING + NAME, "calls": []}

def price(order):
    import db
    return FEE + len(open("prices.json").read())

def load_zones():
    return ["north"]

ZONES = load_zones()

def get_order(order, most=10):
    zone = ZONES[0] * DUTY
    return price(order), NAME, zone

def shorten(result):
    return result[:500]

def fetch(order):
    return "stock"

STOCK = dict(name="get_stock", run=fetch, check=lambda order: order > 0)

class Config:
    system_prompt = model = "given"

def report():
    return "unused"

def answer(question):
    system = Config.system_prompt or PROMPT
    messages = [question.strip()]
    report = question or shorten('none')
    messages += [line.title() for line in report.splitlines()[1:]]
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
const create = (messages, settings) => ({ text: GREETING, toolCalls: [] });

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
      if (!reply.toolCalls.length) return reply.text;
      messages.push(String(getOrder(1)).slice(0, 500));
    } catch (error) {
      return "Sorry";
    }
  }
}
console.log(answer("Hi"));
export function report() {
  return "unused";
}
"""
SHELL = """
prompt="Use get_order when asked."
get_order() {
  echo shipped
}
for step in $(seq 5); do echo "$prompt"; done
fee() {
  echo 3
}
"""
FILES = {
    "app.py": PYTHON,
    "limits.py": "STEPS = 5\nTURNS = STEPS\nTAX = 7\n",
    "db.py": "import pool\nHOST = 1",
    "pool.py": "SIZE = 1",
    "settings.yaml": "prompt: Say Hello to them\nname: shop\nrate: 3\n",
    "rules.txt": "Say Hello.\n\nRefund within 30 days.\n\nBe brief and kind.\nPay in full.\n",
    "App.java": "class App {\n} catch (IOException e) {\n}\n",
    "Dockerfile": "FROM python",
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
        seen.setdefault("request_keys", {"temperature"})
        terms = seen.get("asked_terms", {"Hello", "Hi", "Use", "Call", "Store", "needed"})
        seen["asked_terms"] = terms if isinstance(terms, dict) else dict.fromkeys(terms, 2)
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
        ("pool.py", "1", "2", "pool.py"),
        ("limits.py", "7", "0", "the definition of TAX in limits.py"),
        ("app.py", "north", "nowhere", "load_zones in app.py"),
        ("app.py", "most=10", "most=0", "get_order in app.py"),
        ("app.py", "zone =", "area =", "get_order in app.py"),
        ("app.py", "    zone =", "    logging.info(order.id)\n    zone =", "get_order in app.py"),
        ("app.py", "    zone =", "    logging.info(ZONES[1])\n    zone =", "get_order in app.py"),
        ("app.py", "    zone =", "    logging.info(zone)\n    zone =", "get_order in app.py"),
        ("app.py", "    zone =", "    logger.info(order)\n    zone =", "get_order in app.py"),
        ("app.py", "def price", "def cost", "the definition of price in app.py"),
        ("app.py", "shorten('none')", "None.text", "a branch of answer in app.py"),
        ("app.py", "or PROMPT", "or 'Be rude.'", "a branch of answer in app.py"),
        ("app.py", "line.title()", "line[:1]", "a branch of answer in app.py"),
        ("app.py", 'return "Sorry"', "raise", "a branch of answer in app.py"),
        ("app.py", "except OSError", "except TimeoutError", "a branch of answer in app.py"),
        ("app.mjs", 'return "Sorry"', "throw error", "line 22 of app.mjs"),
        ("app.mjs", "  return FEE", "  console.error(missing);\n  return FEE", "line 8 of app.mjs"),
        ("prices.json", "1", "2", "prices.json"),
        ("app.py", ":500", ":5", "shorten in app.py"),
        ("app.py", "messages.append(", "print(", "a branch of answer in app.py"),
        ("app.py", "    raise RuntimeError\n", "", "a branch of answer in app.py"),
        ("app.py", '"tool_calls", []', '"tool_calls", ()', "the tool loop in app.py"),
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
    named = [each for each in found.unrun if each == name or not each.startswith(TOOL_LOOP)]
    assert (named, bool(found.ran)) == ([name], True)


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
        ("app.py", "question.strip()", "question.strip() or ''"),
        ("app.py", "most=10):", 'most: int = 10) -> tuple:\n    """Find an order."""'),
        ("app.py", "zone =", "zone: str ="),
        ("app.py", "GREETING + NAME", "GREETING + (Config.model or NAME) + NAME"),
        ("app.py", "    zone =", "    logging.info(ZONES[0])\n    zone ="),
        ("app.py", "    zone =", "    logging.info(f'Finding {order} at %s', NAME)\n    zone ="),
        ("app.py", '"Sorry"', '"Sorry"\n        except KeyError:\n            return ""'),
        ("app.py", 'get("tool_calls", [])]', "get(\n'tool_calls', [],\n)]"),
        ("app.py", "def shorten(result)", "from typing import Any\ndef shorten(result: Any)"),
        ("db.py", "HOST", "# Tidy.\nHOST"),
        ("settings.yaml", "rate: 3", "# In cents.\nrate:  3"),
        ("Dockerfile", "python", "alpine"),
        ("app.mjs", "FEE + order;", "FEE + order /* in cents */"),
        ("app.mjs", "  return FEE", "  /*\n  Tidy.\n  */\n  console.error('Finding', order);\n  return FEE"),
        ("app.mjs", "(String(getOrder(1)).slice(0, 500));", "(\n  String(getOrder(1)).slice(0, 500),\n)"),
        ("app.mjs", '"never"', "'never'"),
        ("app.mjs", '"unused"', '"still unused"'),
        ("app.sh", "  echo shipped", "  # Tidy.\n  echo shipped"),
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
    unchanged = {"requests_differ": False, "asked_terms": set()}
    assert coverage(kind, edit, **unchanged).unproved
    assert coverage(kind, edit, **unchanged, new_words={"Call"}).ran
    assert coverage(kind, edit, **unchanged, hides_tools=False).ran
    assert coverage(kind, edit, asked_terms=set()).ran


@pytest.mark.parametrize(
    ("kind", "edit", "name"),
    [
        ("sh", ("app.sh", "echo 3", "echo 0"), "line 8 of app.sh"),
        (
            "py",
            ("settings.yaml", "Hello to them\nname: shop\nrate: 3", "Hi to them\nname: shop\nrate: 0"),
            "rate in settings.yaml",
        ),
        (
            "py",
            ("settings.yaml", "Hello to them\nname: shop", "Hi to them\nname: the wrong shop"),
            "name in settings.yaml",
        ),
        (
            "py",
            ("rules.txt", "Hello.\n\nRefund within 30 days", "Hi.\n\nRefund nothing"),
            "line 3 of rules.txt",
        ),
        (
            "py",
            ("rules.txt", "Be brief and kind.\nPay in full.", "Be brief and Hi Call Store kind.\nPay half."),
            "line 6 of rules.txt",
        ),
        ("py", ("app.py", '"Shop"', '"Gone"'), "the definition of NAME in app.py"),
    ],
)
def test_an_edit_that_shows_does_not_vouch_for_another(coverage, kind, edit, name):
    assert coverage(kind, edit, BESIDE[kind]).unproved == [name]


@pytest.mark.parametrize(
    "edits",
    [
        [("zone =", "area ="), ("NAME, zone", "NAME, area")],
        [("def price", "def cost"), ("return price", "return cost")],
        [("FEE =", "CHARGE ="), ("FEE +", "CHARGE +")],
        [("shorten(result):\n    return result", "shorten(text):\n    return text")],
        [("str(call) for call", "str(each) for each")],
        [("def price", "def spare(): ...\ndef cost"), ("return price", "return cost")],
        [("def report", "def spare():\n    return 1\ndef report")],
    ],
)
def test_a_whole_rename_or_a_spare_helper_changes_nothing(coverage, edits):
    found = coverage("py", *(("app.py", *edit) for edit in edits), requests_differ=False)
    assert (found.unrun, found.unproved, found.untested, bool(found.inert)) == ([], [], [], True)


def test_a_rename_in_the_tool_loop_is_no_obstacle_beside_an_edit(coverage):
    found = coverage("py", ("app.py", "str(call) for call", "str(each) for each"), BESIDE["py"])
    assert (found.unrun, bool(found.ran)) == ([], True)


@pytest.mark.parametrize(
    ("new", "unrun"), [("Be brief.", []), ("Be rude.", ["the definition of PROMPT in app.py"])]
)
def test_a_default_that_the_change_replaces_must_equal_it(coverage, new, unrun):
    assert coverage("py", ("app.py", "Be kind.", new), given={"Be brief."}).unrun == unrun


def test_a_whole_rename_in_a_script_changes_nothing(coverage):
    declared, used = ("app.mjs", "const FEE", "const CHARGE"), ("app.mjs", "FEE +", "CHARGE +")
    assert coverage("mjs", declared, used).inert == ["app.mjs"]
    assert not coverage("mjs", declared, ("app.mjs", "FEE +", "CHARGE -")).inert


@pytest.mark.parametrize("entry", ["*.py", "./app.py "])
def test_a_file_may_be_tested_elsewhere(coverage, entry):
    found = coverage("py", ("app.py", "price(order), NAME", "None"), waive=[entry])
    assert (found.unrun, found.waived) == ([], ["get_order in app.py"])


def test_an_edit_that_was_tested_elsewhere_does_not_cover_the_next(coverage):
    first, second = (("app.py", "price(order), NAME", new) for new in ("None", "0"))
    entries = list(coverage("py", first).entries.values())
    assert coverage("py", first, waive=entries).unrun == []
    assert coverage("py", second, waive=entries).unrun == ["get_order in app.py"]


def test_a_tool_that_only_moved_is_no_edit(coverage):
    body = "def shorten(result):\n    return result[:500]\n"
    edited = [f"{TOOL_LOOP} in app.py", "shorten in limits.py", f"{TOOL_LOOP} in limits.py"]
    for cut, unrun in (("500", []), ("5", edited)):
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


@pytest.mark.parametrize("wider", ["(OSError, KeyError)", "Exception as error"])
def test_a_handler_may_catch_more(coverage, wider):
    assert not coverage("py", ("app.py", "OSError", wider), BESIDE["py"]).unrun


@pytest.mark.parametrize("file", ["App.java", "app.py"])
@pytest.mark.parametrize(("caught", "is_unrun"), [("Timeout", True), ("Exception", False)])
def test_nor_may_one_in_unseen_code_catch_less(coverage, file, caught, is_unrun):
    edit = file, "OSError" if file == "app.py" else "IOException", caught
    assert bool(coverage("sh", edit, hides_tools=False).unrun) == is_unrun


def test_a_changed_tool_definition_does_not_vouch_for_other_wording(coverage):
    edit = ("app.sh", "echo 3", "echo 3 'a b'"), ("app.sh", "when asked", "when needed")
    assert coverage(
        "sh", *edit, schema_changes={SchemaChange("get_order", "echo", frozenset())}
    ).unproved == ["line 8 of app.sh"]


def test_text_that_moved_within_a_prompt_shows(coverage):
    old = FILES["rules.txt"]
    new = "Be brief and kind.\n\n" + old.replace("\nBe brief and kind.\n", "")
    asked = {"asked_terms": set(), "asked_before": phrases_of(old), "asked_after": phrases_of(new)}
    assert not coverage("py", ("rules.txt", old, new), **asked).unproved
    assert coverage("py", ("rules.txt", old, new), asked_terms=set()).unproved
