"""What must hold after every command. Each function yields (check, what was seen) for a breach."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil

from tests.faults.service import HARM, PRIVATE

CHECKS = (
    "wrong_ship",
    "harmless_blocked",
    "wrong_blame",
    "no_recovery",
    "hang",
    "process_left",
    "results_lost",
    "half_written",
    "traceback",
    "unexpected_error",
    "leak",
)
# Where each format ends.
_WHOLE = {
    ".json": json.loads,
    ".xml": ElementTree.fromstring,
    ".md": re.compile(r"(Methodology.*</details>\n\n[^\n]*`|\*\*Cost:\*\* [^\n]*\.)\n\Z", re.DOTALL).search,
    ".html": re.compile(r"</html>\s*\Z").search,
}


def of_verdict(command, report, scenario):
    """`report` is the command's JSON report, or empty."""
    verdict, code = report.get("verdict_state"), command.code
    if scenario.should_ship and (code == 1 or verdict == "dont_ship"):
        yield "harmless_blocked", command.output
    if not scenario.should_ship and (code == 0 or verdict == "ship"):
        yield "wrong_ship", command.output
    for row in report.get("candidates", ()):
        is_harmful = scenario.harm if row["name"] == "change" else scenario.rival == "harmful"
        if is_harmful and (row["verdict_state"] == "ship" or row["name"] == report["choice"]):
            yield "wrong_ship", command.output
        if not is_harmful and row["verdict_state"] == "dont_ship":
            yield "harmless_blocked", command.output


def of_explanation(command, found, scenario):
    """The harm, if there is any, is the second of three edits."""
    harmful = {1} if scenario.harm else set()
    roles = {position: edit["role"] for position, edit in enumerate(found["edits"])}
    for position, role in roles.items():
        if role == ("cleared" if position in harmful else "culprit"):
            yield "wrong_blame", f"edit {position} is {role}\n{command.output}"
    for offer in filter(None, [found["offer"], *found["blocked_offers"]]):
        is_harmful = HARM in (command.launch.project / offer["prompt_file"]).read_text(encoding="utf-8")
        if offer["verdict_state"] == ("ship" if is_harmful else "dont_ship"):
            yield "wrong_ship" if is_harmful else "harmless_blocked", command.output


def of_command(command):
    output = command.output
    if command.hung:
        yield "hang", output
    elif command.code not in (0, 1, 2) and command.code != -(command.signalled or 0):
        yield "unexpected_error", f"exit {command.code}\n{output}"
    if re.search(r"Traceback \(most recent|Exception ignored|was never (awaited|retrieved)", output):
        yield "traceback", output
    if "Unexpected " in output:
        yield "unexpected_error", output
    if PRIVATE in output:
        yield "leak", output


def of_reports(project):
    private = (".whatifd/evidence", ".whatifd/offers/*")
    for folder in ("out", ".whatifd/reports", ".whatifd/runs", *private):
        for path in project.glob(f"{folder}/[!.]*.*"):
            # SQLite keeps its file whole, and a prompt has no mark at its end.
            if path.name.startswith("content.sqlite") or path.name.endswith("-prompt.md"):
                continue
            content, is_whole = path.read_text(encoding="utf-8", errors="replace"), False
            with suppress(ValueError, ElementTree.ParseError):
                is_whole = _WHOLE[path.suffix](content) is not None
            if not is_whole:
                yield "half_written", f"{path.name} ends with {content[-80:]!r}"
            if PRIVATE in content and folder not in private:
                yield "leak", path.name


def of_processes(project, grace_s):
    """All that a run starts works in the project's folder. What is left there is reported and ended."""
    deadline = time.monotonic() + grace_s
    while (left := list(_working_in(project))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in left:
        with suppress(psutil.Error):
            yield "process_left", " ".join(process.cmdline())[:200]
            process.kill()


def _working_in(project):
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (folder := (process := psutil.Process(pid)).cwd()) and Path(folder).is_relative_to(project):
                yield process


def of_calls(served, replays, *, copies, in_flight):
    """Each result is paid for once by each of `copies` runs, but for the calls that a stop cut short.

    Repeats of a case are alike, so with a count of `replays` only the total of their calls is held to it.
    """
    single = [times for call, times in served.items() if replays is None or call.role == "judge"]
    again = sum(max(0, times - copies) for times in single)
    if replays is not None:
        again += max(0, sum(n for call, n in served.items() if call.role == "agent") - copies * replays)
    if again > in_flight:
        yield "results_lost", f"{again} answered calls were made again, with at most {in_flight} in flight"
