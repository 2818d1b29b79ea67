"""Finding a kept run, and showing its evidence."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from whatifd.base.home import home_of, write_whole
from whatifd.errors import WhatifdError
from whatifd.report.data import TraceResult
from whatifd.report.evidence import trace_lines
from whatifd.report.opened import OpenedReport, read_head
from whatifd.report.result import BaseReport
from whatifd.report.wording import case_name
from whatifd.store.reports import fresh_path, full_reports, mentions

_Report = TypeVar("_Report", bound=BaseReport)
_PLACE = re.compile(r"( turn \d+)?( step \d+)?$")


def write_page(config: Path | None, run: str | None, kind: type[BaseReport]) -> Path:
    """Write the HTML report of a run, by default the newest, inside `.whatifd/`."""
    from whatifd.report import html

    opened = _open_run(config, run, kind)
    path, report = opened.path, opened.outline
    if path.parent.parent.name == ".whatifd":
        page = path.with_suffix(".html")
        for earlier in path.parent.parent.glob("evidence/*.html"):  # Each is a whole copy of its run.
            if earlier.with_suffix(".json").exists():  # Else it could not be made again.
                earlier.unlink(missing_ok=True)
    else:
        page = fresh_path(project_of(config), "reports", report.runtime.run_id, ".html")
    write_whole(page, html.parts(report, opened.with_evidence))
    return page


def describe_trace(config: Path | None, run: str | None, name: str) -> list[str]:
    """The evidence of a trace, or of one turn or step, in the newest run that has it."""
    trace_id = _PLACE.sub("", name)
    for opened in _runs(config, run, BaseReport, mentioning=trace_id):
        report = opened.outline
        rows = _rows_of(report, name) or [
            row
            for row in _rows_of(report, trace_id)
            if case_name(row) == row.trace_id + name.removeprefix(trace_id).replace(" turn 0", "")
        ]
        if rows:
            cases = [trace_lines(report, trace) for trace in opened.with_evidence(rows)]
            return [line for lines in cases for line in ("", *lines)][1:]
    newest = _open_run(config, run, BaseReport).outline
    close = get_close_matches(name, set(map(case_name, newest.all_traces)), 1)
    advice = f"Did you mean {close[0]!r}?" if close else "whatifd view lists a run's traces."
    raise WhatifdError(f"Trace {name!r} is not in {'that run' if run else 'any kept run'}. {advice}")


def _rows_of(report: BaseReport, trace_id: str) -> list[TraceResult]:
    """The start of an id will do, if only one has it."""
    ids = list(dict.fromkeys(trace.trace_id for trace in report.all_traces))
    matches = [trace_id] if trace_id in ids else [name for name in ids if name.startswith(trace_id)]
    if len(matches) > 1:
        raise WhatifdError(
            f"Several traces start with {trace_id!r}, such as {', '.join(matches[:3])}. Name one."
        )
    return [trace for trace in report.all_traces if trace.trace_id in matches]


def project_of(config: Path | None) -> Path:
    """The config's folder; without one, the folder here or one below that was last run in."""
    if config:
        return config.parent
    kept = home_of(Path()) / "evidence"
    below = [] if kept.is_dir() else list(Path().glob(f"*/{kept.as_posix()}"))
    return max(below, key=lambda folder: folder.stat().st_mtime_ns, default=kept).parent.parent


def find_run(config: Path | None, run: str | None, kind: type[_Report]) -> tuple[Path, _Report]:
    """The run that a command's RUN names, by default the newest, and the file that it was read from."""
    opened = _open_run(config, run, kind)
    return opened.path, opened.whole()


def _open_run(config: Path | None, run: str | None, kind: type[_Report]) -> OpenedReport[_Report]:
    for found in _runs(config, run, kind):
        return found
    raise WhatifdError(f"{config} has not been run here. Run whatifd fork -c {config} first.")


def _runs(
    config: Path | None, run: str | None, kind: type[_Report], *, mentioning: str = ""
) -> Iterator[OpenedReport[_Report]]:
    """The named run or report file; or else the config's runs, newest first."""
    if run and (run.endswith(".json") or "/" in run):
        head = kind.from_fields(read_head(named := Path(run)), named)
        yield _kept_copy(config, named, head) or OpenedReport.of(named, kind)
        return
    name = config.name if config and not run else ""
    for path in full_reports(project_of(config), run):
        if mentions(path, name, mentioning):
            opened = OpenedReport.of(path, kind)
            if name in ("", Path(opened.outline.runtime.config_path or "").name):
                yield opened


def _kept_copy(config: Path | None, named: Path, report: _Report) -> OpenedReport[_Report] | None:
    """The full copy of the run that a report was cut from, if it lies in a project that we can find."""
    if report.profile == "forensic":
        return None
    runtime, above = report.runtime, named.resolve().parents
    # The config's path is relative to where the run was started, which is often where the report is.
    within = Path(runtime.config_path or "").parent
    projects = [project_of(config), within, *(folder / sub for folder in above for sub in (within, Path()))]
    for project in dict.fromkeys(projects):
        with suppress(WhatifdError, OSError):  # Without its evidence, the report still opens.
            (path,) = full_reports(project, runtime.run_id)
            kept = OpenedReport.of(path, type(report))
            full = kept.outline
            if (full.runtime.run_id, full.runtime.started_at) == (runtime.run_id, runtime.started_at):
                kept.check()
                return replace(kept, outline=full.model_copy(update=report.sections | full.sections))
    return None
