"""The manual's examples run, its links lead somewhere, and its references match the code."""

import re
import shlex

import pytest
import yaml

from tests.conftest import ROOT
from tests.docs.generate import pages
from tests.project import merged
from whatifd import ConfigError
from whatifd.cli import cli
from whatifd.config import load_config

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(*languages):
    return [
        pytest.param(match[1], id=f"{page.stem}-{number}")
        for page in PAGES
        for number, match in enumerate(
            re.finditer(
                rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
            )
        )
    ]


def test_the_references_are_what_the_code_generates():
    stale = [name for name, text in pages().items() if (ROOT / name).read_text(encoding="utf-8") != text]
    assert not stale, "run nox -s docs"


@pytest.mark.parametrize("block", blocks("yaml"))
def test_each_config_example_is_valid(experiment, block):
    sections = yaml.safe_load(block)
    for name in re.findall(r"\w+_file: ([\w./-]+)", block):
        experiment.write(name, "[]")
    base = {} if "source" in sections else {"source": {"adapter": "langfuse"}}
    try:
        config = load_config(base | sections)
    except ConfigError:  # Some keys go only with a runner of one's own.
        config = load_config(merged(base | {"target": {"runner": "python:agent:run"}}, sections))
    assert config.model_fields_set >= set(sections)


@pytest.mark.parametrize("block", blocks("python"))
def test_each_python_example_runs(experiment, anthropic, block):
    experiment.set()
    names = {"__name__": "example"}
    exec(compile(block, "example", "exec"), names)
    for name, test in names.items():
        if name.startswith("test_"):
            test()
    assert len(names) > 2


@pytest.mark.parametrize("block", blocks("sh", "console"))
def test_each_command_example_names_real_options(block):
    for line in re.findall(r"(?:^|[ /])whatifd ([a-z].*)", block.replace("\\\n", " "), re.M):
        command, words = cli, shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        while hasattr(command, "get_command"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                anchor
            )


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
    (command,) = re.findall(r"^python3 .*nox$", readme, re.M)
    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")
