"""Finding the check that `whatifd view` is asked for, and writing its page."""

from pathlib import Path

from whatifd.base.home import home_of, open_home, write_whole
from whatifd.errors import WhatifdError
from whatifd.impact.checks import CheckRecord, load_checks, report_path
from whatifd.impact.records import ImpactReport
from whatifd.impact.render import page
from whatifd.report.opened import read_head
from whatifd.report.reading import read_json, validated
from whatifd.report.view import project_of
from whatifd.store.reports import mentions


def write_impact_page(config: Path | None, run: str | None) -> Path | None:
    """The page of the check that RUN names, by default the newest. `None` where a fork's run is meant."""
    project = project_of(config)
    if not (path := _named(project, run) if run else _newest(project, config)):
        return None
    report = validated(ImpactReport, read_json(path), path)
    if report.check_id and path != (kept := report_path(project, report.check_id)) and kept.exists():
        report = validated(ImpactReport, read_json(kept), kept)
    folder = open_home(project, "impact")
    for earlier in folder.glob("*.html"):  # Each is a whole copy of its check.
        earlier.unlink(missing_ok=True)
    write_whole(written := folder / f"{report.check_id or 'report'}.html", page(report))
    return written


def _named(project: Path, run: str) -> Path | None:
    if run.endswith(".json") or "/" in run:
        return Path(run) if "structural_verdict" in read_head(Path(run)) else None
    checks = [each.check_id for each in load_checks(project)]
    matches = [name for name in checks if name.startswith(run) or name.endswith(run)]
    if not matches or any(path.stem.startswith(run) or path.stem.endswith(run) for path in _forks(project)):
        return None
    if len(matches) > 1:
        raise WhatifdError(f"{len(matches)} impact checks match {run!r}. whatifd runs lists their ids.")
    if not (path := report_path(project, matches[0])).exists():
        raise WhatifdError(
            f"The report of the check {matches[0]} is not kept here. Run whatifd impact again."
        )
    return path


def _newest(project: Path, config: Path | None) -> Path | None:
    def is_wanted(check: CheckRecord) -> bool:
        return (not config or config.name == check.config_name) and report_path(
            project, check.check_id
        ).exists()

    check = next(filter(is_wanted, reversed(load_checks(project))), None)
    if not check or check.replay_verdict:  # Its replay has the evidence.
        return None
    path = report_path(project, check.check_id)
    later = (fork for fork in _forks(project) if fork.stat().st_mtime_ns >= path.stat().st_mtime_ns)
    return None if any(mentions(fork, config.name if config else "") for fork in later) else path


def _forks(project: Path) -> list[Path]:
    return list((home_of(project) / "evidence").glob("*.json"))
