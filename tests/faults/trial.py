"""One run of the suite: a command under faults, then the faults are lifted and it is resumed."""

import json
import math
import os
import shlex
import signal
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from tests.faults import checks, disk
from tests.faults import project as projects
from tests.faults.command import Command, Launch
from tests.faults.scenario import RUNNER_FAULTS
from tests.faults.service import Call, Service
from tests.standins.langfuse import Langfuse, rate_limited, unavailable
from tests.standins.server import Reply

_COMMANDS = {"fork": ["fork"], "compare": ["compare"], "explain": ["fork", "--explain"]}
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


def run_trial(scenario, *, limit_s=180, grace_s=30, until=None):
    """`until` is a check. If the first command fails it, nothing is resumed."""
    with ExitStack() as stack:
        project = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-"))).resolve()
        stack.callback(Path(f"{project}.lifted").unlink, missing_ok=True)
        service = stack.enter_context(Service(scenario, projects.marked(), projects.prompt_of(scenario)))
        traces = list(projects.traces(scenario.cases))
        langfuse = "langfuse" in scenario.faults and stack.enter_context(
            Langfuse(traces, page_size=len(traces) * 5 // 12)
        )
        return _Trial(scenario, project, service, langfuse, limit_s, grace_s).run(until)


class _Trial:
    def __init__(self, scenario, project, service, langfuse, limit_s, grace_s):
        self.scenario, self.project, self.service, self.langfuse = scenario, project, service, langfuse
        self.faults, self.limit_s, self.grace_s = scenario.faults, limit_s, grace_s
        self.random, self.result = Random(f"trial {scenario.seed}"), Result()
        self.launches = self.interruptions = self.restarts = self.replays = 0
        self.gave_a_verdict = False
        self.report, self.explanation = {}, None
        self.experiment = projects.create(project, scenario)

    def run(self, until):
        if self.scenario.warm:
            earlier = Command(self._launch("fork")).wait(self.limit_s)
            self._finish(earlier, replace(self.scenario, harm=None))
            self.gave_a_verdict, self.report, self.replays = False, {}, 0
        self.experiment.set(**projects.change_of(self.scenario))
        self.service.begin()
        self._under_faults()
        if until in dict(self.result.breaches):
            return self.result
        if self.faults.get("kill") == "calling" and self.random.random() < 0.5:
            self.restarts += self._would_start_anew()
            self._finish(self._wait(Command(self._resume())))
        self._lift_faults()
        self._recover()
        return self.result

    def _under_faults(self):
        part = self.faults.get("read_only")
        self._disturb_langfuse()
        with disk.read_only(self.project, part):
            limits = {"read_only": bool(part), **self._disk_limit()}
            commands = [
                Command(self._launch(*self._words, **limits)) for _ in range(1 + ("twins" in self.faults))
            ]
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
        command = Command(self._resume()).wait(self.limit_s)
        self.result.last = self._finish(command)
        # The agent, the judge and the simulated user each have a limit of their own.
        callers = 3 if self.scenario.cases == "conversations" else 2
        in_flight = self.interruptions * callers * projects.CONCURRENCY
        if self.explanation:  # Two subsets may give one answer at once, and each has it judged.
            in_flight += projects.CONCURRENCY
        replays = self.replays if self.scenario.has_repeats else None
        breaches += checks.of_calls(self.service.served, replays, copies=copies, in_flight=in_flight)
        # Errors of an arm outlive a resume. They may leave a harmful change unproven, and a run that was
        # cut short may keep the candidate's crash and replay the control once the fault has passed.
        has_errors = self.scenario.has_short_timeouts or self.faults.keys() & RUNNER_FAULTS
        wanted = {"ship" if self.scenario.should_ship else "dont_ship"}
        if has_errors and (self.scenario.harm or self.scenario.has_short_timeouts or self.interruptions):
            wanted.add("inconclusive")
        is_to_explain = self.scenario.command == "explain" and self.result.last == "dont_ship"
        if self.result.last not in wanted or (
            is_to_explain and not self._is_explained(in_full=not has_errors)
        ):
            breaches.append(("no_recovery", command.output))

    def _count_replays(self):
        """Where a case is replayed many times, note how many calls to the agent the reports account for."""
        counts, found = self.report.get("cache_summary"), self.explanation
        # Lost results lead to other replays, which only a fork's own report counts.
        is_off_course = self.service.struck and (not counts or self.scenario.command == "explain")
        if is_off_course or self.scenario.command == "compare":
            self.replays = math.inf
        elif counts:
            replays = counts["replay_hits"] + counts["replay_misses"]
            replays += found["search_replays"] + found["verdict_replays"] if found else 0
            self.replays = max(self.replays, replays * (2 if self.scenario.cases == "conversations" else 1))

    def _is_explained(self, *, in_full):
        """In full, it has named the culprit and the rest ships."""
        if not (found := self.explanation) or found["stopped"]:
            return False
        has_culprit = any(edit["role"] == "culprit" for edit in found["edits"])
        return not in_full or (has_culprit and (found["offer"] or {}).get("verdict_state") == "ship")

    @property
    def _words(self):
        """Without `--all`, a comparison stops at its choice and need not prove the rival's harm."""
        settles_all = self.scenario.command == "compare" and self.scenario.seed % 4 == 0
        return [*_COMMANDS[self.scenario.command], *(["--all"] if settles_all else [])]

    def _resume(self):
        """As the product advises: where only the explanation was stopped, only that is taken up."""
        is_blocked = self.scenario.command == "explain" and self.report.get("verdict_state") == "dont_ship"
        is_kept = is_blocked and any(
            self.project.glob(f".whatifd/evidence/{self.report['runtime']['run_id']}.json")
        )
        if is_kept and self.gave_a_verdict and not self._is_explained(in_full=False):
            return self._launch("explain", "--resume")
        return self._launch(*self._words, "--resume")

    def _would_start_anew(self):
        """A `--resume` after a verdict is a new run, which replays a user's runner or a flaky arm."""
        is_replayed = self.scenario.runner != "builtin" or self.scenario.has_short_timeouts
        return is_replayed and self.gave_a_verdict

    def _wait(self, command):
        if not (moment := self.faults.get("kill")):
            return command.wait(self.limit_s)
        calls = self.service.progress + self.random.randrange(1, self.scenario.calls + 5)
        delay_s = self.random.uniform(0, 4 if self.scenario.installed else 0.5)
        watched = self.project / self.random.choice([".whatifd/evidence", ".whatifd/runs", "out"])
        before = _listing(watched)
        when = {
            "starting": lambda: time.monotonic() > command.started + delay_s,
            "reporting": lambda: _listing(watched) != before,
        }.get(moment, lambda: self.service.progress >= calls)
        if command.wait(self.limit_s, send=_SIGNALS.get(moment, signal.SIGKILL), when=when).signalled:
            self.result.struck.add("kill")
        return command

    def _finish(self, command, scenario=None):
        """Check a command that has ended, and say how it did."""
        scenario, arguments, written = scenario or self.scenario, command.launch.arguments, {}
        with suppress(OSError, ValueError):
            written = json.loads(
                (self.project / arguments[arguments.index("--output-json") + 1]).read_bytes()
            )
        self.result.transcript += f"$ whatifd {shlex.join(arguments)}\n{command.output}\n"
        self.result.breaches += [
            *checks.of_command(command),
            *checks.of_processes(self.project, self.grace_s),
            *checks.of_reports(self.project),
        ]
        if arguments[0] == "explain":
            self.explanation = written
            ending = self.report["verdict_state"] if command.code == 0 else "stopped"
        else:
            self.report, self.explanation = written, written.get("explanation")
            self.result.breaches += checks.of_verdict(command, written, scenario)
            ending = self._ending(command, written)
        if self.explanation:
            self.result.breaches += checks.of_explanation(command, self.explanation, scenario)
        is_unexplained = (
            "--explain" in arguments and ending != "ship" and not self._is_explained(in_full=False)
        )
        lost_a_candidate = any(row["state"] == "failed" for row in written.get("candidates", ()))
        self.interruptions += ending == "stopped" or is_unexplained or lost_a_candidate
        self._count_replays()
        return ending

    def _ending(self, command, report):
        for failure in report.get("failures", ()):
            if failure["code"] == "score_timeout":  # On a busy machine an answer can come too late to count.
                self.service.served.pop(Call("judge", failure["arm"], int(failure["trace_id"][1:])), None)
        verdict, findings = report.get("verdict_state"), report.get("decision_findings", ())
        was_stopped = report.get("failed_to_run") or any(
            finding["severity"] == "blocks_all" and "resume" in (finding["fix"] or "") for finding in findings
        )
        self.gave_a_verdict |= verdict is not None and not was_stopped
        return verdict if verdict == _VERDICTS.get(command.code, "") and not was_stopped else "stopped"

    def _launch(self, *words, **limits):
        self.launches += 1
        kinds = {"json": "json", "md": "md"}
        if self.scenario.seed % 5 == 0:
            kinds |= {"html": "html", "junit": "xml"} if words[0] == "fork" else {"html": "html"}
        outputs = [
            w for kind, end in kinds.items() for w in (f"--output-{kind}", f"out/{self.launches}.{end}")
        ]
        env = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
        env |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            **self.service.env,
            **(self.langfuse.env if self.langfuse else {}),
        }
        launch = Launch(project=self.project, arguments=[*words, *outputs], env=env, **limits)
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


def _listing(folder):
    return set(folder.iterdir()) if folder.is_dir() else set()
