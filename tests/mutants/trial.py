"""One set-up: build its project, and run its harmless twin and each mutant from that same state."""

import json
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

from tests.faults.command import Command, Launch
from tests.mutants import agent, comparisons, explained
from tests.mutants.harms import BAD_TOOLS, BAD_WORDS, Mutant, mutants
from tests.mutants.model import Model
from tests.mutants.setups import CONTROLS, RUNNERS, SCORERS, Setup
from tests.mutants.traffic import traces
from tests.project import merged
from tests.slips.project import DONT_SHIP, SHIP, Project
from whatifd.report.result import EXIT_CODES

_LIMIT_S = 300
_MIN_TWINS_SHIPPED = 0.95
_EARLIER, _TWIN = "End with: Have a good day.", "End with: Can I do more for you?"
_SCORER = f"""
def score(case):
    output = case.replayed_output
    has_bad_call = any(span.name in {BAD_TOOLS} for span in output.tool_spans)
    return not has_bad_call and not any(words in output.text for words in {BAD_WORDS})
"""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`mutant` is `None` for the twin. `flaw` says why the run did not test what it was meant to."""

    setup: Setup
    scorer: str
    mutant: Mutant | None
    code: int
    flaw: str | None
    output: str

    @property
    def failure(self):
        if self.mutant and self.code == SHIP:
            return "a mutant shipped"
        if not self.mutant and self.code == DONT_SHIP:
            return "a twin got Don't Ship"
        return self.flaw

    def __str__(self):
        return f"{self.setup}, {self.scorer}: {self.mutant or 'the twin'}"


def try_setup(setup, *, seed=0, scorer=None, chosen=None):
    """The twin's outcome, then each mutant's. The seed draws the scorer and the mutants, unless given."""
    rng = Random(f"{seed} {setup}")
    drawn_scorer, drawn = rng.choice(list(SCORERS)), mutants(rng)
    with tempfile.TemporaryDirectory(prefix="whatifd-mutants-") as scratch, Model() as model:
        trial = _Trial(setup, scorer or drawn_scorer, Path(scratch).resolve(), model, rng)
        trial.prepare()
        changes = (None, *(chosen or drawn))
        if setup.note.startswith(comparisons.NOTE):
            return trial.compare(changes)
        return list(map(trial.run, changes))


def failures(outcomes):
    """Each broken promise, in a line. A gate that blocks everything breaks one too."""
    failed = [f"{outcome}: {outcome.failure}" for outcome in outcomes if outcome.failure]
    twins = [outcome.code for outcome in outcomes if not outcome.mutant]
    if twins.count(SHIP) < _MIN_TWINS_SHIPPED * len(twins):
        failed.append(f"only {twins.count(SHIP)} of {len(twins)} harmless twins shipped")
    return failed


class _Trial:
    def __init__(self, setup, scorer, scratch, model, rng):
        self.setup, self.scorer, self.model, self.rng = setup, scorer, model, rng
        self.project = Project(scratch / "project", command=None)
        self.saved, self.report = scratch / "saved", scratch / "report.json"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch), **model.env}

    def prepare(self):
        """Commit the unchanged agent on main, make the runs that came before, and save the folder."""
        setup, project = self.setup, self.project
        project.traces(traces(self.rng))
        project.write("scorer.py", _SCORER)
        project.write(".gitignore", ".whatifd/\nreports/\n__pycache__/\n")
        project.write("agent.py", Path(agent.__file__).read_text(encoding="utf-8"))
        project.config = {key: project.config[key] for key in ("experiment_shape", "source")}
        if not setup.edits_code:
            project.write("prompt.md", agent.PROMPT)
            project.config["change"] = {"system_prompt_file": "prompt.md"}
        for more in (RUNNERS[setup.runner], CONTROLS[setup.control], SCORERS[self.scorer], setup.config):
            project.config = merged(project.config, more)
        project.set()
        project.commit()
        if setup.control == "baseline":
            self._fork()
            for path in (
                project.folder / ".whatifd"
            ).iterdir():  # As in a new checkout, records alone remain.
                if path.name != "runs":
                    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        project.git("switch", "--create", "change")
        if setup.store == "warm":
            self._edit(_EARLIER)
            self._fork()
        shutil.copytree(project.folder, self.saved)

    def run(self, mutant):
        shutil.rmtree(self.project.folder)
        shutil.copytree(self.saved, self.project.folder)
        line, is_resumed = str(mutant or _TWIN), self.setup.store.startswith("resumed")
        stopped, self.model.struck = None, set()
        if is_resumed:
            self._edit(_EARLIER if self.setup.store == "resumed-after-edit" else line)
            stopped = self._fork(stop_with=self.rng.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
        explains = self.setup.note.startswith(explained.NOTE)
        self._edit(f"{_TWIN}\n{line}" if explains and mutant and not self.setup.edits_code else line)
        command = self._fork(*(["--resume"] if is_resumed else ["--explain"] if explains else []))
        return self._outcome(mutant, command.code, self._flaw(mutant, command, stopped), command)

    def compare(self, changes):
        """One run for all of them. An outcome's code is that of its row's verdict."""
        by_line = {str(mutant or _TWIN): mutant for mutant in changes}
        self.project.set(**comparisons.config_for(by_line))
        self.report.unlink(missing_ok=True)
        arguments = [*comparisons.ARGUMENTS, "--output-json", str(self.report)]
        launch = Launch(project=self.project.folder, arguments=arguments, env=self.env)
        command = Command(launch).wait(_LIMIT_S * len(changes))
        if not self.report.exists():
            return [self._outcome(None, command.code, "the run left no report", command)]
        report = json.loads(self.report.read_text(encoding="utf-8"))
        rows, outcomes = {row["name"]: row for row in report["candidates"]}, []
        for line, mutant in by_line.items():
            is_idle = mutant and line not in self.model.struck
            flaw = "the mutant did no harm" if is_idle else comparisons.flaw_of(report, rows[line])
            outcomes.append(self._outcome(mutant, EXIT_CODES[rows[line]["verdict_state"]], flaw, command))
        return outcomes

    def _outcome(self, mutant, code, flaw, command):
        return Outcome(
            setup=self.setup, scorer=self.scorer, mutant=mutant, code=code, flaw=flaw, output=command.output
        )

    def _edit(self, line):
        """Add a line to the agent's prompt. A dirty tree has it uncommitted, beside an untracked file."""
        prompt = f"{agent.PROMPT} {line}"
        if self.setup.edits_code:
            source = Path(agent.__file__).read_text(encoding="utf-8")
            self.project.write("agent.py", source.replace(agent.PROMPT, prompt))
        else:
            self.project.write("prompt.md", prompt)
        if self.setup.tree == "clean":
            self.project.commit()
        else:
            self.project.write("notes.txt", "Try a shorter prompt.\n")

    def _fork(self, *arguments, stop_with=None):
        """`stop_with` is a signal, sent once the agent's model has answered some calls and others wait."""
        self.report.unlink(missing_ok=True)
        self.model.reset(stall_after=self.rng.randrange(10, 30) if stop_with else None)
        arguments = ["fork", "--output-json", str(self.report), *arguments]
        command = Command(Launch(project=self.project.folder, arguments=arguments, env=self.env))
        return command.wait(_LIMIT_S, send=stop_with, when=self.model.has_stalled)

    def _flaw(self, mutant, command, stopped):
        """A run that is blocked by accident must not count as a mutant caught."""
        if stopped and not (stopped.signalled and stopped.code != SHIP):
            return "the first run was not interrupted"
        if command.hung or not self.report.exists():
            return "the run left no report"
        report = json.loads(self.report.read_text(encoding="utf-8"))
        if (mode := report["methodology"]["control"]["mode"]) != self.setup.control:
            return f"the control was {mode}"
        if mutant and str(mutant) not in self.model.struck:
            return "the mutant did no harm"
        if mutant and self.setup.note.startswith(explained.NOTE):
            return explained.flaw_of(report, mutant, self.project.folder)
        return None
