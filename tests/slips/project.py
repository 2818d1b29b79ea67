"""A user's project, run only through the installed command.

Each test in this folder makes an ordinary slip beside a harmful change, and has a harmless twin that ships.
"""

import json
import subprocess
from dataclasses import dataclass
from textwrap import dedent

from tests.project import Experiment, trace

SHIP, DONT_SHIP, INCONCLUSIVE = 0, 1, 2

AGENT = """
def run(trace_input, config, tool_cache):
    number = int(trace_input.user_message.split()[-1])
    is_harmed = "HARM" in (config.system_prompt or "") and number % 5 < 3
    return f"{'BAD' if is_harmed else 'Good'} answer {number}"
"""
SCORER = """
def score(case):
    return bool(case.replayed_output.text) and "BAD" not in case.replayed_output.text
"""


@dataclass
class Run:
    """One finished command. `report` is its JSON report, or `None` where it wrote none."""

    code: int
    output: str
    report: dict | None

    @property
    def findings(self):
        return {finding["code"]: finding for finding in reversed(self.report["decision_findings"])}

    @property
    def baseline(self):
        return self.report["cohort_results"][-1]


class Project(Experiment):
    """By default 40 traces, the builtin runner, the built-in judge and a harmless new prompt."""

    def __init__(self, folder, command):
        super().__init__(folder)
        self.command = command
        self.traces(trace(number) for number in range(40))
        self.set(selection={"baseline_cohort": {"limit": 40}})

    def use_code(self, agent=AGENT, scorer=SCORER):
        """A Python runner and a `score_fn`, which need no model and so start sooner."""
        self.write("agent.py", dedent(agent))
        self.write("scorer.py", dedent(scorer))
        self.set(target={"runner": "python:agent:run"}, scorer={"score_fn": "python:scorer:score"})

    def fork(self, *arguments, env=None, **sections):
        """Run `whatifd fork`, with `sections` laid over the config."""
        self.set(**sections)
        path = self.folder / "report.json"
        path.unlink(missing_ok=True)
        done = self.command("fork", "--output-json", path, *arguments, cwd=self.folder, env=env)
        report = json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
        return Run(done.returncode, done.stdout + done.stderr, report)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)

    def commit(self):
        """Commit every file, in a new repository on `main` if there is none."""
        if not (self.folder / ".git").exists():
            self.git("init", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Edit")
