"""`whatifd impact` and `whatifd manifest`, and the impact section of `fork`."""

from collections.abc import Mapping
from pathlib import Path

from whatifd.base.credentials import credentials
from whatifd.base.home import write_whole
from whatifd.config import Config
from whatifd.config.impact import ImpactConfig
from whatifd.config.reporting import Profile
from whatifd.errors import ConfigError, WhatifdError
from whatifd.impact.assess import Assessor
from whatifd.impact.checks import keep_check
from whatifd.impact.estimate import ReplayEstimate
from whatifd.impact.load import Manifests
from whatifd.impact.manifest_diff import ManifestDiff
from whatifd.impact.records import RANK, ImpactReport, TraceImpact
from whatifd.impact.render import markdown_lines, page
from whatifd.impact.schemas import Checker
from whatifd.impact.scope import scope_of
from whatifd.impact.tool_rules import argument_checker
from whatifd.models.routes import Routes
from whatifd.replay.workers.plan import SWITCHES
from whatifd.report.masking import mask
from whatifd.report.privacy import without_credentials
from whatifd.traces.live.windows import LOOKBACK
from whatifd.traces.messages import text_of, turn_bounds
from whatifd.traces.paths import find_files
from whatifd.traces.trace import Trace
from whatifd.types.manifest import RunManifest

_EXCERPT_CHARS = 200


def open_impact(config: Config) -> Assessor:
    """Load the config's manifest and its baseline. Nothing is recorded, and no row has an excerpt."""
    return _assessor(config, open_manifests(config))


def open_manifests(config: Config) -> Manifests:
    settings = _settings(config)
    return Manifests(
        settings.manifest,
        folders=config.folders,
        experiment=config.experiment,
        timeout_s=settings.factory_seconds,
        # Tracing is off, but a factory builds the agent that production would.
        env={name: value for name, value in SWITCHES.items() if name != "WHATIFD_REPLAY"},
    )


def checked_manifest(manifests: Manifests) -> dict[str, object]:
    """The candidate as a manifest file with its hashes, once each of its schemas is known to be valid."""
    candidate = manifests.candidate
    for tool in candidate.callable_tools.values():
        argument_checker(tool)
        Checker(tool.returns or {}, f"The return schema of {tool.name}")
    Checker(candidate.output_schema or {}, "The output schema")
    return candidate.to_document()


class ImpactRun:
    """One run of the command. Its manifests are read when it is made, and its traces by `assess`."""

    def __init__(self, config: Config, *, profile: Profile | None = None) -> None:
        self.config = config
        self._profile = config.reporting.profile_for(profile)
        self._secrets, self._runtime = credentials(), RunManifest()
        self.scope = scope_of(config)
        self.manifests = open_manifests(config)
        self.assessor = _assessor(config, self.manifests)

    def assess(self, *, window_days: float | None, estimate: bool, record: bool) -> ImpactReport:
        """Read the traces and judge the change. With `estimate`, also count what a replay would take.

        The report holds trace content until it has been through `finish`.
        """
        config, source = self.config, self.config.source
        is_live = source.is_live
        replays = ReplayEstimate(
            self.assessor.diff, config.scorer, Routes(config.models).prices, repeats=config.target.repeats
        )

        def on_affected(trace: Trace, row: TraceImpact) -> TraceImpact:
            if estimate and row.severity != "low":
                replays.add(trace, row.turns)
            if record or self._profile in ("review", "forensic"):
                return row.model_copy(update={"excerpt": self._excerpt(trace, row)})
            return row

        report = self.assessor.report(self.scope.traces(window_days), on_affected=on_affected)
        notes = list(report.notes)
        if is_live and report.traces_read + self.scope.left_out >= source.max_scan:
            notes.append(f"Only {source.max_scan:,} traces were read. Raise source.max_scan to read more.")
        if record and self._may_record(report):
            self.manifests.record(deployed=False)
            notes.append(
                "The manifest was recorded, and later runs compare with it where nothing else is known."
            )
        is_touched = report.counts.high + report.counts.medium > 0
        update = {
            "notes": notes,
            "filter": self.scope.filter,
            "traces_left_out": self.scope.left_out,
            "window_days": window_days or (LOOKBACK.days if is_live else None),
            "behavioral_check": replays.check(report.traces_read) if estimate and is_touched else None,
        }
        return without_credentials(report.model_copy(update=update))

    def finish(self, report: ImpactReport, *, record: bool) -> ImpactReport:
        """The report under its profile.

        With `record`, the check is kept for `whatifd view` and `whatifd runs`.
        """
        if record:
            kept = report.model_copy(update={"check_id": self._runtime.run_id})
            try:
                self.manifests.record_by_id()
                keep_check(self.config, kept, self._runtime)
                report = kept
            except WhatifdError as error:  # The verdict stands, as in a checkout that cannot be written to.
                report = report.model_copy(
                    update={"notes": [*report.notes, f"The check was not kept. {error}"]}
                )
        return report.cut(self._profile)

    def inputs(self) -> list[Path]:
        """The files that this run reads."""
        config = self.config
        traces = find_files(config.source.path, config.folders) if config.source.adapter == "file" else []
        return [*filter(None, [config.path]), *self.manifests.files, *(file.path for file in traces)]

    def _may_record(self, report: ImpactReport) -> bool:
        """Only a first, harmless manifest, so that no baseline takes in the change under test."""
        return (
            report.baseline.source in ("none", "traces")
            and not self.manifests.has_record
            and RANK[report.structural_verdict] < RANK["medium"]
        )

    def _excerpt(self, trace: Trace, row: TraceImpact) -> str | None:
        if not (bounds := turn_bounds(trace)):
            return None
        text = text_of(trace.conversation[bounds[row.turns[0] if row.turns else 0][0]])
        for secret in self._secrets:
            text = text.replace(secret, "[credential]")
        if self._profile == "review":
            return mask(text[: 10 * _EXCERPT_CHARS])[:_EXCERPT_CHARS]
        return text if self._profile == "forensic" else text[:_EXCERPT_CHARS]


def write_impact(report: ImpactReport, paths: Mapping[str, Path]) -> None:
    """Write the report to the paths named for `json`, `md` and `html`."""
    formats = {
        "json": lambda: report.model_dump_json(indent=1),
        "md": lambda: "\n".join(markdown_lines(report)),
        "html": lambda: page(report),
    }
    for kind, path in paths.items():
        write_whole(path, formats[kind]() + "\n")


def _settings(config: Config) -> ImpactConfig:
    if config.impact is None:
        raise ConfigError("The config names no manifest. Set impact.manifest, or pass --candidate.")
    return config.impact


def _assessor(config: Config, manifests: Manifests) -> Assessor:
    settings = _settings(config)
    baseline = manifests.baseline(settings.baseline)
    return Assessor(
        diff=ManifestDiff(manifests.candidate, baseline, threshold=settings.prompt_threshold),
        experiment=config.experiment,
        score_name=config.selection.score_name,
        pass_score=settings.pass_score,
        notes=tuple(manifests.notes),
    )
