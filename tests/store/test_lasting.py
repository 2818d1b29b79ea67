"""Which edits make a new experiment."""

import pytest

from tests.replay.harness import write
from whatifd.store.lasting import lasting_files, without_comments

FILES = ["README.md", "LICENSE", "docs/a.md", "tests/test_a.py", ".github/ci.yml", "prompts/main.txt", "b.md"]


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ('"""See the docs, and the tests."""  # README.md\nURL = "https://docs.example.com"', []),
        ('open("prompts/main.txt")', ["prompts/main.txt"]),
        ('Path("prompts") / name', ["prompts/main.txt"]),
        ('load("README")', ["README.md"]),
        ('open(f"{name}.md")', ["README.md", "docs/a.md", "b.md"]),
        ('glob("*.txt")', ["prompts/main.txt"]),
        ("from tests import test_a", ["tests/test_a.py"]),
        ('open("LICENSE")', ["LICENSE", "b.md"]),
    ],
)
def test_prose_tests_and_ci_count_only_where_code_names_them(tmp_path, code, named):
    texts = dict.fromkeys(FILES, "") | {"LICENSE": "{% include 'b.md' %}"}
    texts |= {"agent.py": code, "pyproject.toml": 'readme = "README.md"', "calls.jsonl": ""}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    found = lasting_files([tmp_path / name for name in texts], tmp_path, ["python:agent:run"])
    assert found == {tmp_path / name for name in ("agent.py", "pyproject.toml", *named)}


@pytest.mark.parametrize(
    ("start", "counted"),
    [
        ("python:agent:run", {"agent.py", "tools/orders.py"}),
        ("command:node bot.js", {"bot.js", "lib.ts"}),
        ("command:npm start", {"agent.py", "tools/orders.py", "admin.py", "bot.js", "lib.ts"}),
    ],
)
def test_a_module_counts_only_where_the_agent_may_import_it(tmp_path, start, counted):
    texts = {"agent.py": "from tools import orders", "bot.js": 'import "./lib";'}
    texts |= dict.fromkeys(("tools/orders.py", "admin.py", "lib.ts"), "")
    write(tmp_path, texts)
    found = lasting_files([tmp_path / name for name in texts], tmp_path, [start])
    assert found == {tmp_path / name for name in counted}


def test_a_variable_can_name_a_file(tmp_path, monkeypatch):
    (prompt := tmp_path / "b.md").touch()
    monkeypatch.setenv("PROMPT", "b.md")
    assert lasting_files([prompt], tmp_path, []) == {prompt}


@pytest.mark.parametrize(
    ("edited", "is_the_same"),
    [
        ('# Why.\n\nx = """# Rules\n\nBe kind."""  # It\'s so.\n\n\ny = "#"\n# End', True),
        ('x = """# Laws\n\nBe kind."""\ny = "#"\n', False),
        ('x = """# Rules\nBe kind."""\ny = "#"\n', False),
        ('x = """# Rules\n\nBe kind."""\ny = "#1"\n', False),
    ],
)
def test_comments_do_not_count_and_strings_do(tmp_path, edited, is_the_same):
    (tmp_path / "a.py").write_text('x = """# Rules\n\nBe kind."""\ny = "#"\n', encoding="utf-8")
    (tmp_path / "b.py").write_text(edited, encoding="utf-8")
    assert (without_comments(tmp_path / "a.py") == without_comments(tmp_path / "b.py")) == is_the_same


SCRIPT = 'const x = `Rules\n// Be kind.\n`;\nget("a // b");\n'


@pytest.mark.parametrize(
    ("edited", "is_the_same"),
    [
        (f"// It's why.\n\n/**\n * And how.\n */\n{SCRIPT}// End", True),
        (SCRIPT.replace("`;\n", "`; // So.\n\n  // Then.\n"), True),
        (SCRIPT.replace("kind", "curt"), False),
        (SCRIPT.replace("// b", "// c"), False),
        (f"{SCRIPT}/* a */ stop(); /* b */", False),
    ],
)
def test_the_same_in_typescript(tmp_path, edited, is_the_same):
    (tmp_path / "a.ts").write_text(SCRIPT, encoding="utf-8")
    (tmp_path / "b.ts").write_text(edited, encoding="utf-8")
    assert (without_comments(tmp_path / "a.ts") == without_comments(tmp_path / "b.ts")) == is_the_same


@pytest.mark.parametrize(("variable", "counts"), [("PROMPT_FOLDER", True), ("GITHUB_JOB", False)])
def test_a_variable_may_name_a_folder_but_a_jobs_name_does_not(tmp_path, monkeypatch, variable, counts):
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "docs/a.md").touch()
    monkeypatch.setenv(variable, "docs")
    assert (page in lasting_files([page], tmp_path, "")) == counts
