"""Adding an explanation to the kept report of its run, for `whatifd view`."""

import os
from pathlib import Path

from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData
from whatifd.report.kept import write_kept


def keep_explained(path: Path, report: ReportData) -> None:
    """Only where `path` is a kept report, and not a file of the user's. It stays as old as it was."""
    if path.resolve().parent.parts[-2:] != (".whatifd", "evidence"):
        return
    try:
        before = path.stat()
        write_kept(path, report)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    except OSError as error:
        raise WhatifdError(f"Cannot write {path}: {error.strerror}. Make it writable.") from None
