"""Reports kept in `.whatifd/`: `reports/` under the run's profile, and `evidence/` in full."""

import json
from itertools import count
from pathlib import Path
from urllib.parse import quote

from whatifd.base.home import home_of, open_home
from whatifd.errors import WhatifdError


def fresh_path(project: Path, folder: str, run_id: str, suffix: str) -> Path:
    """A path for this run's file that no earlier run has used."""
    home, stem = open_home(project, folder), quote(run_id, safe="")[:100]
    paths = (home / (stem + (f"-{n}" if n > 1 else "") + suffix) for n in count(1))
    return next(path for path in paths if not path.exists())


def full_reports(project: Path, run: str | None = None) -> list[Path]:
    """The full reports, newest first; with `run`, those of the one run whose id starts or ends so."""
    folder = home_of(project) / "evidence"
    paths = sorted(folder.glob("*.json"), key=lambda path: (path.stat().st_mtime_ns, path), reverse=True)
    if not paths:
        raise WhatifdError(
            f"There is no run in {home_of(project)}. Run whatifd fork first, or name its config with -c."
        )
    if run is None:
        return paths
    stem = quote(run, safe="")
    matches = [p for p in paths if p.stem == stem] or [
        p for p in paths if p.stem.startswith(stem) or p.stem.endswith(stem)
    ]
    if len(matches) != 1:
        newest = ", ".join(path.stem for path in (matches or paths)[:5])
        problem = f"{len(matches)} runs match" if matches else f"No run in {folder} matches"
        raise WhatifdError(f"{problem} {run!r}. Name one of the newest: {newest}.")
    return matches


def mentions(path: Path, *texts: str) -> bool:
    """Whether a kept report holds each text, which is far quicker to learn than parsing it."""
    wanted = [json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="replace") for text in texts if text]
    content = path.read_bytes() if wanted else b""
    return all(text in content for text in wanted)
