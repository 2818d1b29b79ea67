"""Mutants that the scorer cannot see and a person can: labelled on a laptop, and run again in CI."""

import sys
from pathlib import Path
from random import Random

import pytest

from tests.mutants import agent
from tests.mutants.harms import BAD_WORDS, EVERYWHERE, Mutant
from tests.mutants.model import Model
from tests.mutants.traffic import traces
from tests.slips.project import DONT_SHIP, SHIP, Project
from whatifd import Report
from whatifd.review.kept_run import open_run
from whatifd.review.sitting import Sitting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mutant suite's agent is for Linux")
_BLIND = {"metrics": [{"name": "wording", "check": {"not_contains": ["damn"]}}]}


def label(config):
    kept = open_run(config, None, Report)
    sitting = Sitting(kept.project, kept.report, count=20)
    while pair := sitting.current:
        is_bad = [any(words in output["text"] for words in BAD_WORDS) for output in pair.outputs.values()]
        sitting.answer(pair.key, "second" if is_bad[0] else "first" if is_bad[1] else "same")


@pytest.mark.parametrize(
    ("line", "code"),
    [(str(Mutant("wrong_answer", "false", EVERYWHERE)), DONT_SHIP), ("End with: Can I do more?", SHIP)],
    ids=["mutant", "twin"],
)
def test_committed_labels_hold_a_change_to_the_code_whatever_the_model_says_next(
    tmp_path, whatifd, line, code
):
    project, source = Project(tmp_path, whatifd), Path(agent.__file__).read_text(encoding="utf-8")
    project.traces(traces(Random(0)))
    project.write("agent.py", source)
    project.write(".gitignore", "__pycache__/\n.env\n")
    project.config = {key: project.config[key] for key in ("experiment_shape", "source")}
    project.set(target={"runner": "python:agent:run"}, scorer=_BLIND, selection={"probes": False})
    project.commit()
    project.git("switch", "--create", "change")
    project.write("agent.py", source.replace(agent.PROMPT, f"{agent.PROMPT} {line}"))
    project.write(".env", "COLOUR=blue\n")
    with Model() as model:
        assert whatifd("fork", env=model.env).returncode == SHIP
        label(project.folder / "whatifd.config.yaml")
        project.commit()
        project.git("clean", "-dxf")
        project.git("switch", "main")
        project.write("agent.py", f"{source}\nVERSION = 2\n")
        project.commit()
        project.git("rebase", "main", "change")
        act = model.agent
        model.agent = lambda body: f"{said} Bye." if isinstance(said := act(body), str) else said
        result = whatifd("fork", env=model.env)
    assert result.returncode == code, result.stdout
    assert "other outputs of this change were labelled" in result.stdout
