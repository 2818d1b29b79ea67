"""Finding the comparison that `whatifd view` is asked for. Its page is all that is kept of it in full."""

from pathlib import Path

from whatifd.base.home import home_of, write_whole
from whatifd.report.opened import read_head
from whatifd.report.view import project_of
from whatifd.store.reports import fresh_path, mentions


def comparison_page(config: Path | None, run: str | None) -> Path | None:
    """The page of the comparison that RUN names, by default the newest. `None` where none is meant."""
    project = project_of(config)
    if run and (run.endswith(".json") or "/" in run):
        return _of_report(project, Path(run)) if "candidates" in read_head(Path(run)) else None
    home, name = home_of(project), config.name if config else ""
    others = [*home.glob("evidence/*.json"), *home.glob("impact/*.json")]
    alone = (page for page in home.glob("evidence/*.html") if page.with_suffix(".json") not in others)
    pages = [page for page in alone if mentions(page, "#candidates")]  # Else a deleted run left it.
    if run:
        named = [path for path in (*pages, *others) if path.stem.startswith(run) or path.stem.endswith(run)]
        return named[0] if len(named) == 1 and named[0] in pages else None
    if not pages:
        return None
    by_age = sorted((*pages, *others), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    newest = next((path for path in by_age if mentions(path, name)), None)
    return newest if newest in pages else None


def _of_report(project: Path, path: Path) -> Path:
    from whatifd.compare.result import CompareReport

    report = CompareReport.load(path)
    for folder in (project, *path.resolve().parents):
        for page in home_of(folder).glob("evidence/*.html"):
            if page.stem == report.runtime.run_id:
                return page
    write_whole(page := fresh_path(project, "reports", report.runtime.run_id, ".html"), report.to_html())
    return page
