"""One run of the suite: a command under faults, then the faults are lifted and it is resumed."""

import json
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from random import Random

from tests.faults import checks, disk
from tests.faults.command import Command, Launch
from tests.faults.scenario import RUNNER_FAULTS
from tests.faults.service import PRIVATE, SHORT_TIMEOUT_S, Service
from tests.project import Experiment, trace
from tests.standins.langfuse import Langfuse, rate_limited, unavailable
from tests.standins.server import Reply
from whatifd.config import load_config
from whatifd.traces.adapters import open_sample

_TRACES, _FIXED = 36, 24
_CONCURRENCY = 4
_RUNNERS = {
    "builtin": "builtin",
    "python": "python:agent:run",
    "exec": f"exec:{shlex.quote(sys.executable)} -S agent.py",
}
_SIGNALS = {"sigint": signal.SIGINT, "sigterm": signal.SIGTERM}
_VERDICTS = {0: "ship", 1: "dont_ship", 2: "inconclusive"}


@dataclass
class Result:
    """`first` and `last` say how the commands under faults and after them ended. `struck` names the faults
    that took effect."""

    breaches: list[tuple[str, str]] = field(default_factory=list)
    struck: set[str] = field(default_factory=set)
    first: str = ""
    last: str = ""
    transcript: str = ""


def run_trial(scenario, *, limit_s=180, grace_s=30):
    with ExitStack() as stack:
        project = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-"))).resolve()
        stack.callback(Path(f"{project}.lifted").unlink, missing_ok=True)
        service = stack.enter_context(Service(scenario, _marked()))
        langfuse = "langfuse" in scenario.faults and stack.enter_context(Langfuse(_traces(), page_size=15))
        return _Trial(scenario, project, service, langfuse, limit_s, grace_s).run()


def _traces():
    for number in range(_TRACES):
        record = trace(number)
        record["messages"][1]["content"] += f" {PRIVATE}"
        record["messages"][2]["content"] = f"Recorded recorded {number} {PRIVATE}"
        yield record


@cache
def _marked():
    """Every fourth trace of the sample, so that each look holds real harm and no Ship is down to luck."""
    with tempfile.TemporaryDirectory() as folder:
        experiment = Experiment(Path(folder))
        experiment.traces(_traces())
        config = load_config(experiment.set(selection={"baseline_cohort": {"limit": _TRACES}}))
        return [int(each.trace_id[1:]) for each in open_sample(config).take("baseline", _TRACES)[::4]]


class _Trial:
    def __init__(self, scenario, project, service, langfuse, limit_s, grace_s):
        self.scenario, self.project, self.service, self.langfuse = scenario, project, service, langfuse
        self.faults, self.limit_s, self.grace_s = scenario.faults, limit_s, grace_s
        self.random, self.result = Random(f"trial {scenario.seed}"), Result()
        self.launches = self.interruptions = self.restarts = 0
        self.gave_a_verdict = False
        self.experiment = self._experiment()

    def run(self):
        if self.scenario.warm:
            self._finish(Command(self._launch()).wait(self.limit_s), harmful=False)
        self.experiment.set(change={"system_prompt": "HARM" if self.scenario.harm else "Be brief."})
        self.service.begin()
        self._under_faults()
        if self.faults.get("kill") == "calling" and self.random.random() < 0.5:
            self.restarts += self._would_start_anew()
            self._finish(self._wait(Command(self._launch("--resume"))))
        self._lift_faults()
        self._recover()
        return self.result

    def _under_faults(self):
        part = self.faults.get("read_only")
        self._disturb_langfuse()
        with disk.read_only(self.project, part):
            limits = {"read_only": bool(part), **self._disk_limit()}
            commands = [Command(self._launch(**limits)) for _ in range(1 + ("twins" in self.faults))]
            self._wait(commands[0])
            for command in commands[1:]:
                command.wait(self.limit_s)
        for command in reversed(commands):
            self.result.first = self._finish(command)
        output = "".join(command.output for command in commands)
        signs = {
            "read_only": "writable" in output,
            "full_disk": "Free some space" in output,
            "twins": len(commands) > 1,
            "langfuse": self.langfuse and len(self.langfuse.requests) > self._langfuse_from,
        }
        self.result.struck |= {name for name in self.faults if signs.get(name)}

    def _lift_faults(self):
        self.result.struck |= set(self.service.struck)
        self.service.faults = {}
        Path(f"{self.project}.lifted").touch()
        if self.langfuse:
            self.langfuse.faults, self.langfuse.outage_from = {}, None
        store = self.project / ".whatifd/store.sqlite"
        if "damage" in self.faults and disk.damage(store, self.faults["damage"], self.random):
            self.result.struck.add("damage")
            self.service.served.clear()  # What was damaged is rightly paid for again.

    def _recover(self):
        breaches, copies = self.result.breaches, 1 + ("twins" in self.faults)
        copies += self.restarts + self._would_start_anew()
        command = Command(self._launch("--resume")).wait(self.limit_s)
        self.result.last = self._finish(command)
        in_flight = self.interruptions * 2 * _CONCURRENCY
        breaches += checks.of_calls(self.service.served, copies=copies, in_flight=in_flight)
        # Errors of an arm outlive a resume. They may leave a harmful change unproven, and a run that was
        # cut short may keep the candidate's crash and replay the control once the fault has passed.
        has_errors = self.scenario.has_short_timeouts or self.faults.keys() & RUNNER_FAULTS
        wanted = {"dont_ship" if self.scenario.harm else "ship"}
        if has_errors and (self.scenario.harm or self.scenario.has_short_timeouts or self.interruptions):
            wanted.add("inconclusive")
        if self.result.last not in wanted:
            breaches.append(("no_recovery", command.output))

    def _would_start_anew(self):
        """A `--resume` after a verdict is a new run, which replays a user's runner or a flaky arm."""
        is_replayed = self.scenario.runner != "builtin" or self.scenario.has_short_timeouts
        return is_replayed and self.gave_a_verdict

    def _wait(self, command):
        if not (moment := self.faults.get("kill")):
            return command.wait(self.limit_s)
        calls = len(self.service.requests) + self.random.randrange(1, 45)
        delay_s = self.random.uniform(0, 4 if self.scenario.installed else 0.5)
        watched = self.project / self.random.choice([".whatifd/evidence", ".whatifd/runs", "out"])
        before = _listing(watched)
        when = {
            "starting": lambda: time.monotonic() > command.started + delay_s,
            "reporting": lambda: _listing(watched) != before,
        }.get(moment, lambda: len(self.service.requests) >= calls)
        if command.wait(self.limit_s, send=_SIGNALS.get(moment, signal.SIGKILL), when=when).signalled:
            self.result.struck.add("kill")
        return command

    def _finish(self, command, *, harmful=None):
        """Check a command that has ended, and say how it did."""
        report = {}
        with suppress(OSError, ValueError):
            report = json.loads((self.project / command.launch.arguments[2]).read_bytes())
        verdict, findings = report.get("verdict_state"), report.get("decision_findings", ())
        for failure in report.get("failures", ()):
            if failure["code"] == "score_timeout":  # On a busy machine an answer can come too late to count.
                self.service.served.pop(("judge", failure["arm"], int(failure["trace_id"][1:])), None)
        self.result.transcript += f"$ whatifd {shlex.join(command.launch.arguments)}\n{command.output}\n"
        self.result.breaches += [
            *checks.of_command(command, verdict, harmful=self.scenario.harm if harmful is None else harmful),
            *checks.of_processes(self.project, self.grace_s),
            *checks.of_reports(self.project),
        ]
        was_stopped = any(f["severity"] == "blocks_all" and "resume" in (f["fix"] or "") for f in findings)
        ran_to_its_end = verdict == _VERDICTS.get(command.code, "") and not was_stopped
        self.interruptions += not ran_to_its_end
        self.gave_a_verdict |= verdict is not None and harmful is None and not was_stopped
        return verdict if ran_to_its_end else "stopped"

    def _launch(self, *flags, **limits):
        self.launches += 1
        kinds = {"json": "json", "md": "md"} | (
            {} if self.scenario.seed % 5 else {"html": "html", "junit": "xml"}
        )
        outputs = [
            w for kind, end in kinds.items() for w in (f"--output-{kind}", f"out/{self.launches}.{end}")
        ]
        env = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
        env |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            **self.service.env,
            **(self.langfuse.env if self.langfuse else {}),
        }
        launch = Launch(project=self.project, arguments=["fork", *outputs, *flags], env=env, **limits)
        return replace(launch, installed=self.scenario.installed, sabotage=self.scenario.sabotage)

    def _disk_limit(self):
        if "full_disk" not in self.faults:
            return {}
        size = self.random.choice([0, 2_000, 30_000, self.random.randrange(100_000, 900_000)] + [400_000] * 2)
        # A tmpfs would hide an earlier run's files, and only one command sees it.
        is_alone = not (self.scenario.warm or self.faults.keys() & {"twins", "read_only"})
        if self.faults["full_disk"] == "tmpfs" and is_alone and disk.can_mount():
            return {"disk_size": max(size, 4096)}
        return {"file_size": size}

    def _disturb_langfuse(self):
        if self.langfuse:
            start = self._langfuse_from = len(self.langfuse.requests) + self.random.randrange(1, 8)
            if self.faults["langfuse"] == "outage":
                self.langfuse.outage_from = start
            else:
                replies = [rate_limited(), unavailable(), None, Reply({"data": [], "meta": {}}, cut=True)]
                self.langfuse.faults = {start + 2 * n: self.random.choice(replies) for n in range(3)}

    def _experiment(self):
        experiment, scenario = Experiment(self.project), self.scenario
        experiment.traces(_traces())
        shutil.copy(Path(__file__).with_name("agent.py"), self.project)
        cohort = {"limit": 16, "max_limit": _TRACES} if scenario.sequential else {"limit": _FIXED}
        timeouts = dict.fromkeys(("replay_seconds", "score_seconds"), SHORT_TIMEOUT_S)
        experiment.set(
            source={"adapter": "langfuse", "path": None} if self.langfuse else {},
            selection={"baseline_cohort": cohort},
            target={"runner": _RUNNERS[scenario.runner], "concurrency": _CONCURRENCY},
            scorer={"concurrency": _CONCURRENCY},
            timeouts=timeouts if scenario.has_short_timeouts else {},
        )
        return experiment


def _listing(folder):
    return set(folder.iterdir()) if folder.is_dir() else set()
