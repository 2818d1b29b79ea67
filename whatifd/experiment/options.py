"""What a caller asks of one run, beyond its config, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from whatifd.replay.variant import Variant
from whatifd.report.progress import Progress
from whatifd.report.result import BaseReport

AnyReport = TypeVar("AnyReport", bound=BaseReport, covariant=True)


@dataclass(frozen=True, kw_only=True)
class ForkOptions:
    """The flags of `whatifd fork`. `report_paths` are files that the caller will write.

    `candidate` takes the place of the one that the config describes.
    """

    candidate: Variant | None = None
    resume: bool = False
    dry_run: bool = False
    if_changed: bool = False
    from_report: Path | None = None
    trace_ids: Sequence[str] = ()
    profile: str | None = None
    report_paths: Sequence[Path] = ()
    progress: Progress = field(default_factory=lambda: Progress(None))


@dataclass(frozen=True, kw_only=True)
class ForkResult(Generic[AnyReport]):
    """A report, or else the `lines` of a dry or skipped run. `stopped` marks a run that could not finish.

    Call `delivered` once the report is safe. Until then `--resume` can make it again at no cost.
    """

    report: AnyReport | None = None
    stopped: bool = False
    lines: Sequence[str] = ()
    delivered: Callable[[], None] = lambda: None
