"""Defaults and safeguards, whose lines run in every replay and whose values do not count there."""

import re
import shutil
import sys

import pytest

from tests.agents.test_everyday_edits import unrun
from tests.project import Experiment, trace
from tests.replay.harness import commit
from tests.slips.project import SHIP, Project
from whatifd import git
from whatifd.config import load_config
from whatifd.experiment.edits import standings
from whatifd.experiment.edits.defaults import edited_defaults, renamed_variables, variables_set
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.hunks import by_line, hunks_between
from whatifd.experiment.edits.observed import Observed
from whatifd.experiment.edits.statements import statements_of
from whatifd.experiment.edits.tokens import only_adds_imports, real_hunks

PYTHON = """import os
import sys

STYLE = "plain"
RETRY_DELAY = 9
ADDRESS = os.environ.get("OPENAI_BASE_URL", "https://gateway.test/v1")


def answer(message):
    for _ in range(4):
        try:
            settings = ADDRESS, RETRY_DELAY, os.getenv("TONE", STYLE), os.getenv("UNSET_SIZE", "large")
            return "It is shipped." if settings else ""
        except OSError:
            pass


print(answer(sys.stdin.read()))
"""
NODE = """const RETRY_DELAY = 9;
const client = { maxRetries: 4, delay: RETRY_DELAY };
require("fs").readFileSync(0);
console.log("It is shipped.", Object.keys(client).length);
"""
REWORDED = ("It is shipped.", "Your parcel is shipped.")


@pytest.fixture
def gate(tmp_path, whatifd):
    def run(file, source, *edits):
        program = "node" if file.endswith(".js") else sys.executable
        if not shutil.which(program):
            pytest.skip("Node is not installed.")
        project = Project(tmp_path, whatifd)
        project.write(file, source)
        project.write(".env", "TONE=warm\n")
        project.traces(trace(number) for number in range(20))
        project.set(
            change=None,
            target={"runner": f"command:{program} {file}", "concurrency": 4},
            selection={"baseline_cohort": {"limit": 20}, "probes": False},
            scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
        )
        project.commit()
        for old, new in (REWORDED, *edits):
            assert old in source
            source = source.replace(old, new)
        project.write(file, source)
        return project.fork()

    return run


def test_they_cannot_ship_beside_an_edit_that_ran(gate):
    run = gate("app.py", PYTHON, ("test/v1", "test/v2"), ("range(4)", "range(1)"), ('"plain"', '"rude"'))
    assert unrun(run) == {
        "the default of OPENAI_BASE_URL in app.py",
        "the default of TONE in app.py",
        "the retry in app.py",
    }
    assert "only under an error" in run.findings["change_not_exercised"]["fix"]


def test_a_misspelt_variable_that_no_replay_has(gate):
    source = PYTHON.replace('STYLE = "plain"', 'STYLE = "plain"\nos.getenv("UNSET_SIZE")')
    run = gate("app.py", source, ('"UNSET_SIZE", ', '"UNSET_SISE", '))
    assert unrun(run) == {"the variable that replaces UNSET_SIZE in app.py"}


def test_the_name_of_a_dotenv_file_is_no_variable(tmp_path):
    old, new = ({"a.py": each} for each in versions("a.py\nload_dotenv('«dev→local».env')"))
    assert not list(renamed_variables(old, new, tmp_path))


def test_more_retries_a_longer_pause_and_a_default_that_is_used_can(gate):
    run = gate("app.py", PYTHON, ("range(4)", "range(6)"), ("= 9", "= 20"), ('"large"', '"small"'))
    assert run.code == SHIP, run.output


def test_fewer_retries_in_node(gate):
    assert unrun(gate("app.js", NODE, ("maxRetries: 4", "maxRetries: 0"))) == {"the retry in app.js"}


def test_the_right_of_or_is_a_default_too(gate):
    source = PYTHON.replace('os.getenv("TONE", STYLE)', 'os.getenv("OPENAI_BASE_URL") or "near"')
    assert unrun(gate("app.py", source, ("near", "far")))


def test_the_right_of_or_is_a_default_in_node(gate):
    source = NODE.replace("delay: RETRY_DELAY", 'url: process.env.OPENAI_BASE_URL ?? "near"')
    assert unrun(gate("app.js", source, ("near", "far")))


def test_a_constant_may_be_renamed_typed_and_wrapped(gate):
    edits = ('STYLE = "plain"', "STYLE: str = (\n    'plain'\n)"), ("STYLE", "MANNER")
    run = gate("app.py", PYTHON, *edits)
    assert run.code == SHIP, run.output


@pytest.mark.parametrize(("given", "is_held_back"), [("large", False), ("tiny", True)])
def test_a_default_may_repeat_the_change(tmp_path, given, is_held_back):
    config = Experiment(tmp_path).set(change=None, target={"runner": "exec:sh app.sh"})
    commit(tmp_path, {".env": "MODEL=small\n", "app.sh": "ask ${MODEL:-small}\n"})
    (tmp_path / "app.sh").write_text("ask ${MODEL:-large}\n")
    edits = CodeEdits(load_config(config), "HEAD", git.changed_files(tmp_path, "HEAD"))
    project = standings.Project(edits, Observed(given={given}))
    assert bool(list(project.dormant_values(edits.files, []))) == is_held_back


def versions(marked):
    """The statements before and after each `«old→new»`. The first line is the file's name."""
    file, _, code = marked.partition("\n")
    return [statements_of(file, re.sub("(?s)«(.*?)→(.*?)»", side, code)) for side in (r"\1", r"\2")]


def has_edited_default(*files):
    old, new = ({marked.split()[0]: versions(marked)[side] for marked in files} for side in (0, 1))
    return "BASE" in edited_defaults(old, new)


@pytest.mark.parametrize(
    "marked",
    [
        'a.rb\nURL = "«v1→v2»"\npost(ENV.fetch("BASE", URL), 30)',
        'a.go\nconst url = "«v1→v2»"\nbase := getEnv("BASE", url)',
        'a.go\nconst (\n\turl    = "«v1→v2»"\n\tlonger = 2\n)\nvar base = getEnv("BASE", url)',
        'a.go\nfunc main() {\n\turl := "«v1→v2»"\n\tpost(getEnv("BASE", url))\n}',
        'A.java\nSystem.getenv().getOrDefault("BASE", "«v1→v2»");',
        'a.sh\ncurl "${BASE:-https://gateway.test/«v1→v2»}/chat"',
        "a.sh\nurl=https://gateway.test/«v1→v2»\nbase=${BASE:-$url}",
        'a.py\nURL: Final[str] = (\n    "https://"\n    "«v1→v2»"\n)\nos.getenv("BASE", str(URL))',
        'a.py\nos.getenv("BASE", """One\n«two→three»""")',
        'a.py\nbase = os.environ.get("BASE", "") or "«v1→v2»"',
        'a.js\nconst { KEY, BASE: base = "«v1→v2»" } = process.env;',
        'a.py\nclass Settings(BaseSettings):\n    base: str = "«v1→v2»"',
        'a.py\nclass S(BaseSettings):\n    model_config = dict(env_prefix="b")\n    ase: int = Field(«1→2»)',
        'a.py\nclass S(BaseSettings):\n    url: str = Field(default="«v1→v2»", validation_alias="BASE")',
        'a.js\nconst base = process.env.BASE« ?? "v1"→»;',
        'a.py\nclass Live(Settings):\n    base: str = "«v1→v2»"',
        'a.py\nbase = config("BASE", default="«v1→v2»")',
        'a.go\nbase := cmp.Or(os.Getenv("BASE"), "«v1→v2»")',
        'a.rs\nlet base = env::var("BASE").unwrap_or_else(|_| "«v1→v2»".into());',
        'a.py\nos.getenv("BASE"«, "v1"→»)',
        'a.py\n«os.getenv("BASE", "v1")→os.environ["BASE"]»',
        'a.js\nconst { BASE« = "v1"→» } = process.env;',
        "a.sh\ncurl ${BASE«:-v1→»}",
        'a.py\nbase = «"v1"→os.getenv("BASE", "v1-mini")»',
        'a.py\nos.getenv("BASE", «lib.EU→lib.US»)',
        'a.py\nos.getenv("BASE", "«v1→v2»")\nos.getenv("BASE", "v1")',
        'a.py\nurl = "«v1→v2»"\nos.getenv("BASE", url)\ndef other():\n    url = 3',
    ],
)
def test_an_edited_default(marked):
    assert has_edited_default(marked)


@pytest.mark.parametrize(
    "marked",
    [
        'a.sh\ncurl "${BASE:-https://gateway.test}/«v1→v2»"',
        'a.sh\nbase=«${BASE:-a/b}→"${BASE:-a/b}"»',
        'a.rb\npost(ENV.fetch("BASE", URL), "«v1→v2»")',
        'a.rb\nURL = "a"  # See «v1→v2».\npost(ENV.fetch("BASE", URL))',
        'a.go\nconst (\n\turl« →    »= "a"\n)\nvar base = getEnv("BASE", url)',
        'a.py\nclass Settings(BaseModel):\n    base: str = "«v1→v2»"',
        'a.py\nclass S(BaseSettings):\n    base: int = «3→Field(3, ge=1, description="Its size")»',
        'a.js\nconst «{ BASE = "a" } = process.env→BASE = process.env.BASE || "a"»;',
        'a.go\npost(os.Getenv("BASE"), «30→60»)',
        'a.go\nos.Setenv("BASE", "«v1→v2»")',
        'a.py\npost(os.getenv("BASE") or "a", timeout=«30→10»)',
        'a.js\nconst { BASE = "a", SIZE = "«v1→v2»" } = process.env;',
        'a.py\nbase = «"v1"→os.getenv("BASE", "v1")»',
        'a.py\nurl = «os.getenv("BASE", "v1")→"v1"»',
        'a.py\nos.getenv("BASE"«, ""→»)',
        'a.py\nos.getenv("BASE", "v1")«\nos.getenv("BASE", "v1")→»',
        'a.py\n# os.getenv("BASE", "«v1→v2»")',
        'a.py\nurl = "a"\nos.getenv("BASE", url)\ndef other():\n    url = «1→2»',
        'a.py\nurl = "a"\nbase = os.getenv("BASE", url)«→\npost(\n    url=base,\n)»',
        'a.py\ndef read(«url→address»):\n    return os.getenv("BASE", «url→address»)',
        'a.py\n«HOST→SITE» = "a"\nos.getenv("BASE", f"{«HOST→SITE»}/v1")',
        'a.py\nos.getenv("BASE", "a")«→\nlog.info(os.getenv("BASE", "unset"))»',
    ],
)
def test_a_default_that_stays(marked):
    assert not has_edited_default(marked)


def test_a_default_may_be_a_constant_of_another_file():
    assert has_edited_default("a.py\nos.getenv('BASE', settings.URL)", "settings.py\nURL = '«a→b»'")


def test_a_default_may_move_to_another_file():
    reader = "a.py\n«URL = 'a'→from settings import URL»\nos.getenv('BASE', URL)"
    assert not has_edited_default(reader, "settings.py\n«→URL = 'a'»")


RECOVERS = """import sys

MODEL = "small"
WORDS = "Please wait"


def ask(model, **options):
    return "It is shipped."


def answer(message):
    try:
        return ask("main", max_retries=5)
    except OSError:
        return WORDS + ask(MODEL) + ask("tiny")


print(answer(sys.stdin.read()))
"""


def test_no_replay_shows_that_an_error_is_still_borne(gate):
    run = gate("app.py", RECOVERS, (", max_retries=5", ""), ('"small"', '"smal"'), ('"tiny"', '"tinny"'))
    assert unrun(run) == {
        "the retry in app.py",
        "the definition of MODEL in app.py",
        "a branch of answer in app.py",
    }


def test_a_handlers_wording_may_change(gate):
    run = gate("app.py", RECOVERS, ("Please wait", "One moment"), ("=5", "=6, timeout=9"))
    assert run.code == SHIP, run.output


def test_a_spare_model_may_have_a_capital_letter(gate):
    source = RECOVERS.replace('"tiny"', '"Llama-3.1-8B"')
    assert unrun(gate("app.py", source, ("8B", "9B"))) == {"a branch of answer in app.py"}


NAMED = """import sys

FALLBACK_MODEL = "small"


def check(text, timeout=5):
    spare = dict(model=FALLBACK_MODEL, timeout=9)
    return dict(text=text, timeout=timeout)["text"] + spare["model"]


print(check("It is shipped." + sys.stdin.read()[:0]))
"""


def test_what_is_named_like_a_safeguard_may_be_renamed(gate):
    run = gate("app.py", NAMED, ("check", "validate"), ("FALLBACK_MODEL", "SPARE"))
    assert run.code == SHIP, run.output


def test_a_renamed_parameter_hides_no_deleted_option(gate):
    edits = ("timeout=5", "limit=5"), ("=timeout", "=limit"), (", timeout=9", "")
    assert unrun(gate("app.py", NAMED, *edits)) == {"the timeout in app.py"}


CATCHES = (
    NODE
    + """try {
  String(1);
} catch (error) {
  let status = error.status;
  console.error("It failed:", error.message);
  String(2);
  if (status === 429) String(3);
}
"""
)


def test_a_node_handler_may_log_otherwise(gate):
    run = gate(
        "app.js", CATCHES, ("let status", "const status"), ("error.message", "error"), (".error", ".warn")
    )
    assert run.code == SHIP, run.output


@pytest.mark.parametrize("condition", ["!== 429", "=== 429 && error.isFirst"])
def test_another_condition_in_a_node_handler(gate, condition):
    run = gate("app.js", CATCHES, ("=== 429", condition))
    assert unrun(run) == {"line 11 of app.js", "the check for errors in app.js"}


def test_a_deleted_check_of_the_status_in_node(gate):
    check = 'if (!client.delay) throw new Error("Not ok");\n'
    assert unrun(gate("app.js", NODE + "String(1);\n" + check, (check, "")))


def test_another_setting_in_a_node_handler(gate):
    source = NODE + 'try {\n  String(1);\n} catch (error) {\n  String("small", "We are sorry");\n}\n'
    assert unrun(gate("app.js", source, ("small", "smal"))) == {"line 8 of app.js"}


def test_a_default_that_the_environment_repeats_was_tried(gate):
    run = gate("app.py", PYTHON, ('"plain"', '"warm"'))
    assert run.code == SHIP, run.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_odd_env_file_is_read_in_silence(tmp_path, caplog, encoding):
    (tmp_path / ".env").write_text('TONE="warm\nno setting\nexport SIZE=é\n', encoding=encoding)
    assert {"TONE", "SIZE"} <= variables_set([tmp_path]).keys()
    assert not caplog.records


@pytest.mark.parametrize(("added", "is_inert"), [('require "json"', True), ('require "./rude"', False)])
def test_loading_a_file_of_the_project_is_an_edit(added, is_inert):
    (hunk,) = hunks_between("agent.rb", "puts 1\n", f"{added}\nputs 1\n")
    assert all(map(only_adds_imports, by_line(hunk))) == is_inert


@pytest.mark.parametrize(
    ("code", "is_an_edit"),
    [
        ("text = <<~MAIL\n  # %s\nMAIL\n", True),
        ("text = <<~MAIL\n  MAIL from us\n  # %s\nMAIL\n", True),
        ("cat << V2\n# %s\nV2\n", True),
        ("text = <<~mail\n  # %s\nmail\n", True),
        ("x = <<~A\n  a\nA\n# %s\n", False),
        ("x = 1<<BITS\n# %s\nBITS.to_s\n", False),
    ],
)
def test_a_heredoc_has_no_comments(code, is_an_edit):
    old, new = code % "Sorry", code % "No"
    assert bool(real_hunks(list(hunks_between("agent.rb", old, new)), old, new)) == is_an_edit
