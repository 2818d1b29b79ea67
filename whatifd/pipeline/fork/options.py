"""What a caller asks of one run, beyond its config, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from whatifd.config import Config
from whatifd.report.progress import Progress
from whatifd.report.result import Report
from whatifd.types.errors import ConfigError
from whatifd.types.report import Profile


@dataclass(frozen=True, kw_only=True)
class ForkOptions:
    """The flags of `whatifd fork`. `report_paths` are files that the caller will write."""

    resume: bool = False
    dry_run: bool = False
    if_changed: bool = False
    from_report: Path | None = None
    trace_ids: Sequence[str] = ()
    profile: str | None = None
    report_paths: Sequence[Path] = ()
    progress: Progress = field(default_factory=lambda: Progress(None))

    def profile_for(self, config: Config) -> Profile:
        profile = self.profile or config.reporting.profile
        if profile not in get_args(Profile):
            raise ConfigError(f"{profile!r} is not a profile. Use one of {', '.join(get_args(Profile))}.")
        if profile == "forensic" and not (self.profile and config.reporting.forensic_acknowledgment):
            raise ConfigError(
                "The forensic profile puts all trace content in reports. It needs both --profile "
                "forensic and "
                "a reporting.forensic_acknowledgment block with accepted_by, accepted_at and reason."
            )
        return cast(Profile, profile)


@dataclass(frozen=True, kw_only=True)
class ForkResult:
    """A report, or else the `lines` of a dry or skipped run. `stopped` marks a run that could not finish."""

    report: Report | None = None
    stopped: bool = False
    lines: Sequence[str] = ()
