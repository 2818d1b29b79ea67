"""Writing a run's report to files."""

import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path

from whatifd.base.home import is_stream, write_whole
from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData
from whatifd.report.kept import write_kept
from whatifd.report.privacy import apply_profile
from whatifd.report.result import BaseReport
from whatifd.store.reports import fresh_path

_ALWAYS = ("json", "md")
_RENDERERS = {"md": "markdown", "html": "html", "junit": "junit", "csv": "spreadsheet"}


def keep_report(project: Path, full_report: ReportData) -> Path:
    """Keep the full report, without credentials, for `whatifd view` and `whatifd show`."""
    path = fresh_path(project, "evidence", full_report.runtime.run_id, ".json")
    write_kept(path, apply_profile(full_report, "forensic"))
    return path


def check_destinations(named: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """Refuse a path that cannot be written, is named twice, or is one of the run's inputs."""
    taken = {os.path.realpath(path): "a file that this run reads" for path in inputs}
    for kind, path in named.items():
        flag, real = f"--output-{kind}", os.path.realpath(path)
        if real in taken and real != os.devnull:
            raise WhatifdError(f"{flag} {path} would overwrite {taken[real]}. Choose another path.")
        taken[real] = f"the file of {flag}"
        if not _is_writable(path):
            raise WhatifdError(f"{flag} {path} cannot be written. Choose a file in a writable folder.")


def _is_writable(path: Path) -> bool:
    try:
        if is_stream(path):
            return not path.is_dir() and os.access(path, os.W_OK)
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
    except OSError:
        return False
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def destinations(report: BaseReport, project: Path, named: Mapping[str, Path]) -> dict[str, Path]:
    """The path for each format. JSON and Markdown get a new one in `.whatifd/` unless named."""
    run_id = report.runtime.run_id
    return {
        kind: named.get(kind) or fresh_path(project, "reports", run_id, f".{kind}")
        for kind in (*_ALWAYS, *named)
    }


def write_reports(report: BaseReport, paths: Mapping[str, Path]) -> None:
    """Write each format to its path. One that fails does not stop the others."""
    problems = []
    for kind, path in paths.items():
        try:
            write_whole(path, report.to_json() if kind == "json" else _render(report, kind))
        except WhatifdError as error:
            problems.append(str(error))
    if problems:
        raise WhatifdError("\n".join(problems))


def _render(report: BaseReport, kind: str) -> str:
    text: str = import_module(f"whatifd.report.{_RENDERERS[kind]}").render(report)
    return text
