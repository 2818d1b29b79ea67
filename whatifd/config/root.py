"""The whole config."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from whatifd.base.record import Record
from whatifd.config.fields import Strings, search_folders
from whatifd.config.history import HistoryConfig
from whatifd.config.impact import ImpactConfig
from whatifd.config.models import ModelConfig
from whatifd.config.reporting import ReportingConfig
from whatifd.config.scorer import ScorerConfig
from whatifd.config.source import CohortConfig, SelectionConfig, SourceConfig
from whatifd.config.target import ChangeConfig, ControlConfig, TargetConfig
from whatifd.types.manifest import Shape
from whatifd.types.policy import DecisionPolicy, TrustFloor

Goal = Literal["cheapest", "fastest", "best"]


class BudgetConfig(Record):
    """What one run may spend."""

    max_usd: float | None = Field(None, gt=0, description="The run stops at this cost.")
    max_model_calls: int | None = Field(
        2000, ge=0, description="The run stops at this many calls. For a fixed set the default is 4000."
    )
    requests_per_minute: float | None = Field(None, gt=0, description="Calls are spaced to stay under this.")


class TimeoutsConfig(Record):
    """Hard limits, not counting queueing, imports or back-off."""

    replay_seconds: float = Field(60, gt=0, description="For one replay.")
    score_seconds: float = Field(30, gt=0, description="For one score.")


class ExecutionConfig(Record):
    """Where replays and scores are computed."""

    engine: Literal["embedded", "ray"] = Field("embedded", description="This machine, or a Ray cluster.")
    address: str | None = Field(None, description="The running Ray cluster to join.")


class Config(Record):
    """One experiment."""

    name: str | None = Field(None, min_length=1, description="The experiment's name; by default the file's.")
    experiment_shape: Shape = Field("failure_rescue", description="The question that the verdict answers.")
    search_path: Strings = Field(
        default_factory=list, description="More folders for paths and modules, relative to the config."
    )
    source: SourceConfig
    models: dict[str, ModelConfig] = Field(
        default_factory=dict, description='Endpoints and prices, by model name. "*" matches any name.'
    )
    target: TargetConfig = Field(default_factory=TargetConfig)
    selection: SelectionConfig = Field(default_factory=SelectionConfig)
    change: ChangeConfig = Field(default_factory=ChangeConfig)
    candidates: dict[Annotated[str, Field(min_length=1)], ChangeConfig] = Field(
        default_factory=dict, description="For whatifd compare: a change block under each name."
    )
    choose: Goal = Field("cheapest", description="Which of the candidates that pass is the choice.")
    control: ControlConfig = Field(default_factory=ControlConfig)
    scorer: ScorerConfig = Field(default_factory=ScorerConfig)
    decision: DecisionPolicy = Field(default_factory=DecisionPolicy)
    trust_floor: TrustFloor = Field(default_factory=TrustFloor)
    history: HistoryConfig = Field(default_factory=HistoryConfig)
    impact: ImpactConfig | None = None
    budget: BudgetConfig = Field(default_factory=BudgetConfig, validate_default=True)
    reporting: ReportingConfig = Field(default_factory=ReportingConfig)
    timeouts: TimeoutsConfig = Field(default_factory=TimeoutsConfig)
    execution: ExecutionConfig = Field(default_factory=ExecutionConfig)

    _path: Path | None = PrivateAttr(None)

    @field_validator("budget")
    @classmethod
    def _with_room_for_repeats(cls, budget: BudgetConfig, info: ValidationInfo) -> BudgetConfig:
        """Fifty judged cases of an agent that fails a tenth of the time take over 2,000 calls."""
        source = info.data.get("source")
        if source and source.fixed_set and "max_model_calls" not in budget.model_fields_set:
            return budget.model_copy(update={"max_model_calls": 4000})
        return budget

    @property
    def path(self) -> Path | None:
        """The file that this config was read from."""
        return self._path

    @property
    def folder(self) -> Path:
        """The config's folder, which holds `.whatifd/`. Without a file, the working directory."""
        return self._path.parent if self._path else Path.cwd()

    @property
    def folders(self) -> list[Path]:
        """Where paths and `python:` modules resolve, in order."""
        return search_folders(self.folder, self.search_path)

    @property
    def files(self) -> list[Path]:
        """The files that the config names outright, which no report may overwrite."""
        changes = (self.change, *self.candidates.values())
        named = [file for change in changes for file in (change.system_prompt_file, change.tools_file)]
        manifests = filter(None, (self.impact.manifest, self.impact.baseline) if self.impact else ())
        return [
            *filter(None, (*named, self.target.tools_file)),
            *(folder / path for path in (*self.source.path, *manifests) for folder in self.folders),
        ]

    @property
    def experiment(self) -> str:
        """The name that run history and pull request comments are kept under."""
        return self.name or (self._path.stem.removesuffix(".config") if self._path else "default")

    @property
    def cohorts(self) -> dict[str, CohortConfig]:
        """The cohorts that this shape requires, the failure cohort first."""
        baseline = {"baseline": self.selection.baseline_cohort}
        if self.experiment_shape == "regression_check":
            return baseline
        return {"failure": self.selection.failure_cohort, **baseline}
