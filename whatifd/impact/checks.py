"""What `whatifd impact` leaves behind: a record among the runs, and the latest full reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from whatifd import git
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.record import Record
from whatifd.base.stored import read_stored
from whatifd.config import Config
from whatifd.impact.records import ImpactReport, SeverityCounts, StructuralVerdict
from whatifd.report.text import columns, count, terminal
from whatifd.report.wording import VERDICTS
from whatifd.types.manifest import RunManifest
from whatifd.verdict.records import VerdictState

_MOST_REPORTS = 20
_HEADER = ["Check", "Branch", "Commit", "Impact", "Traces", "High", "Medium", "Manifest", "Replay"]


class CheckRecord(Record):
    """One check. It holds no trace content."""

    schema_version: Literal[1] = 1
    check_id: str = Field(pattern=r"^[\w-]+$")
    experiment: str
    started_at: AwareDatetime
    config_name: str | None
    branch: str | None
    commit: str | None
    structural_verdict: StructuralVerdict
    traces_read: int
    counts: SeverityCounts
    candidate_hash: str = Field(description="The manifest's id, which --baseline takes.")
    replay_verdict: VerdictState | None


def report_path(project: Path, check_id: str) -> Path:
    """Where a check's full report is kept, with the start of each affected trace's question."""
    return home_of(project) / "impact" / f"{check_id}.json"


def keep_check(config: Config, report: ImpactReport, runtime: RunManifest) -> None:
    """`runtime` gives the check's id and its time."""
    project, replay = config.folder, report.behavioral_check
    record = CheckRecord(
        check_id=runtime.run_id,
        experiment=report.experiment,
        started_at=runtime.started_at,
        config_name=config.path and config.path.name,
        branch=git.current_branch(project),
        commit=git.head_commit(project),
        structural_verdict=report.structural_verdict,
        traces_read=report.traces_read,
        counts=report.counts,
        candidate_hash=report.candidate_hash,
        replay_verdict=replay and replay.verdict_state,
    )
    folder = open_home(project, "impact")
    for old in sorted(folder.glob("*.json"), reverse=True)[_MOST_REPORTS - 1 :]:
        old.unlink(missing_ok=True)
    write_whole(report_path(project, record.check_id), report.model_dump_json())
    write_whole(_records(project) / f"{record.check_id}.json", record.model_dump_json(indent=2) + "\n")


def load_checks(project: Path) -> list[CheckRecord]:
    """Every experiment's checks, oldest first."""
    checks = [read_stored(path, CheckRecord) for path in _records(project).glob("[!.]*.json")]
    return sorted(checks, key=lambda check: (check.started_at, check.check_id))


def check_lines(checks: Sequence[CheckRecord], *, limit: int) -> list[str]:
    """The latest of one experiment's checks, for the terminal."""
    rows = [
        [
            check.check_id,
            check.branch or "-",
            (check.commit or "-")[:7],
            check.structural_verdict.replace("_", " "),
            *(f"{number:,}" for number in (check.traces_read, check.counts.high, check.counts.medium)),
            check.candidate_hash,
            VERDICTS[check.replay_verdict] if check.replay_verdict else "-",
        ]
        for check in checks[-limit:]
    ]
    shown = f"the latest {limit:,} of " if len(checks) > limit else ""
    title = f"{checks[0].experiment}: {shown}{count(len(checks), 'impact check')}"
    return [terminal(title), *columns(_HEADER, rows, align="llllrrr")]


def _records(project: Path) -> Path:
    return home_of(project) / "runs" / "impact"
