"""A run that is being reviewed, and the copies of its report that must keep up with the labels."""

import os
from dataclasses import dataclass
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
from whatifd.review.labelled import with_labels
from whatifd.review.store import load_labels

_Report = TypeVar("_Report", bound=BaseReport)


@dataclass
class KeptRun(Generic[_Report]):
    """`report` is the full one, as it lies at `path` in a project's `.whatifd/evidence/`."""

    path: Path
    report: _Report

    @property
    def project(self) -> Path:
        return self.path.parents[2]

    def refresh(self) -> _Report:
        """The report under the stored labels. Its evidence, report files and record follow it."""
        report = with_labels(self.report, load_labels(self.project))
        if report != self.report:
            self._write_record(report)
            self._write_reports(report)
            status = self.path.stat()
            write_kept(self.path, report)
            # Runs are ordered by this time, and an old one must not become the newest.
            os.utime(self.path, ns=(status.st_atime_ns, status.st_mtime_ns))
            self.report = report
        return report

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
    if path.parent.absolute().parts[-2:] != (home_of(Path()) / "evidence").parts:
        try:
            path, report = find_run(config, report.runtime.run_id, kind)
        except WhatifdError:
            raise WhatifdError(
                f"The evidence of {report.runtime.run_id} is not on this machine, so there is nothing to "
                "label. Run whatifd fork here, and review that run."
            ) from None
    return KeptRun(path.absolute(), report)
