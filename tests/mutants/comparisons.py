"""Mutants as rivals of their harmless twin: `python -m tests.mutants.comparisons`. Only the twin may ship."""

import json
import os
import sys
import tempfile
from pathlib import Path
from random import Random

from tests.faults.command import Command, Launch
from tests.mutants import agent
from tests.mutants.harms import mutants
from tests.mutants.model import Model
from tests.mutants.setups import RUNNERS, SCORERS
from tests.mutants.traffic import traces
from tests.project import Experiment, merged

TWIN = "End with: Can I do more for you?"


def failures(runner, *, seed=0, count=None):
    """Each broken promise, in a line. Every candidate is run to its verdict."""
    rng = Random(f"{seed} {runner}")
    lines = [*map(str, rng.sample(drawn := mutants(rng), count or len(drawn))), TWIN]
    with tempfile.TemporaryDirectory(prefix="whatifd-mutants-") as scratch, Model() as model:
        project = Experiment(Path(scratch).resolve())
        project.traces(traces(rng))
        project.write("agent.py", Path(agent.__file__).read_text(encoding="utf-8"))
        candidates = {line: {"system_prompt": f"{agent.PROMPT} {line}"} for line in lines}
        sections = merged(RUNNERS[runner], SCORERS["check"])
        project.set(**sections, change=None, candidates=candidates, budget={"max_model_calls": 20_000})
        env = {"PATH": os.environ["PATH"], "HOME": scratch, **model.env}
        arguments = ["compare", "--all", "--choose", "fastest", "--output-json", "report.json"]
        command = Command(Launch(project=project.folder, arguments=arguments, env=env)).wait(900)
        if not (path := project.folder / "report.json").exists():
            return [f"{runner}: the comparison left no report\n{command.output}"]
        rows = json.loads(path.read_text(encoding="utf-8"))["candidates"]
    return [
        f"{runner}: {row['name']} is {row['state']}, {row['verdict_state']}. {row['summary']}"
        for row in rows
        if row["state"] != "settled" or (row["verdict_state"] == "ship") != (row["name"] == TWIN)
    ]


if __name__ == "__main__":
    sys.exit("\n".join(line for runner in sys.argv[1:] or RUNNERS for line in failures(runner)) or 0)
