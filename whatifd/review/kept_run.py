"""A run that is being reviewed, and the copies of its report that must keep up with the labels."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from whatifd.base.home import home_of
from whatifd.errors import WhatifdError
from whatifd.history.store import RunStore
from whatifd.report.kept import write_kept
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import write_reports
from whatifd.report.result import BaseReport
from whatifd.report.view import find_run
from whatifd.review.labelled import labels_of, with_labels
from whatifd.review.store import load_labels
from whatifd.store.reports import full_reports, mentions

_Report = TypeVar("_Report", bound=BaseReport)


class KeptRun(Generic[_Report]):
    """`report` is the full one, as it lies at `path` in a project's `.whatifd/evidence/`."""

    def __init__(self, path: Path, report: _Report) -> None:
        self.path, self.report = path, report
        self._status = self._stat()

    @property
    def project(self) -> Path:
        return self.path.parents[2]

    def refresh(self) -> _Report:
        """The report under the stored labels. Its evidence, report files and record follow it."""
        if (status := self._stat()).st_ctime_ns != self._status.st_ctime_ns:  # As after whatifd explain.
            self.report = type(self.report).load(self.path)
        before, report = self.report, with_labels(self.report, load_labels(self.project))
        if (labels_of(report), report.decision_findings) != (labels_of(before), before.decision_findings):
            self._write_record(report)
            self._write_reports(report)
            write_kept(self.path, report)
            # Runs are ordered by this time, and an old one must not become the newest.
            os.utime(self.path, ns=(status.st_atime_ns, status.st_mtime_ns))
            self.report = report
        self._status = self._stat()
        return self.report

    def refresh_alike(self) -> None:
        """Refresh the other kept runs of this change, so that none stays a Ship, or a baseline."""
        names = labels_of(self.report).change
        for path in full_reports(self.project):
            if path != self.path and any(mentions(path, name) for name in names):
                KeptRun(path, type(self.report).load(path)).refresh()

    def _stat(self) -> os.stat_result:
        try:
            return self.path.stat()
        except OSError as error:
            raise WhatifdError(
                f"Cannot read {self.path}: {error.strerror}. Your labels are kept; run whatifd fork again."
            ) from None

    def _write_record(self, report: _Report) -> None:
        """A run that the labels block is no longer a baseline for later ones."""
        store, state = RunStore(self.project), report.verdict_state
        for run in store.runs:
            if run.run_id == report.runtime.run_id and run.verdict_state != state:
                update = {"verdict_state": state, "passing": run.complete and state == "ship"}
                store.save(store.load(run).model_copy(update=update))

    def _write_reports(self, report: _Report) -> None:
        """Those in `.whatifd/`, under the profile that they had."""
        folder = home_of(self.project) / "reports"
        paths = {
            kind: path for kind in ("json", "md") if (path := folder / f"{self.path.stem}.{kind}").exists()
        }
        profile = BaseReport.load(paths["json"]).profile if "json" in paths else "default"
        write_reports(apply_profile(report, profile), paths)
        if (page := self.path.with_suffix(".html")).exists():
            write_reports(report, {"html": page})


def open_run(config: Path | None, run: str | None, kind: type[_Report]) -> KeptRun[_Report]:
    """The run that RUN names. Raises `WhatifdError` if its evidence is not here."""
    path, report = find_run(config, run, kind)
    if not _is_kept(path):
        with suppress(WhatifdError):  # A forensic report is read as it is, and not from its kept copy.
            path, report = find_run(config, report.runtime.run_id, kind)
    if not _is_kept(path):
        raise WhatifdError(
            f"The evidence of {report.runtime.run_id} is not on this machine, so there is nothing to "
            "label. Run whatifd fork here, and review that run."
        )
    return KeptRun(path.absolute(), report)


def up_to_date(path: Path, report: _Report) -> _Report:
    """A kept report under the labels as they are now: some may have been pulled, or withdrawn."""
    return KeptRun(path.absolute(), report).refresh() if _is_kept(path) else report


def _is_kept(path: Path) -> bool:
    return path.parent.absolute().parts[-2:] == (home_of(Path()) / "evidence").parts
