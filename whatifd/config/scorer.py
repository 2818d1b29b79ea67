"""The `scorer` section."""

import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from whatifd.base.record import Record
from whatifd.config.documents import read_text
from whatifd.config.fields import ExistingFile, PythonReference, Strings

DEFAULT_RUBRIC = "task-quality-v1"
READY_RUBRICS = (DEFAULT_RUBRIC, "faithfulness-v1", "helpfulness-v1", "tone-v1", "policy-v1")
_FOR_EVERY_METRIC = {"show_policy", "policy_file"}


class CheckConfig(Record):
    """Free, deterministic checks. The score is 0 if one fails, and else 1 or the tool agreement."""

    json_schema: dict[str, Any] | None = Field(None, description="The answer is JSON that fits this schema.")
    json_schema_file: ExistingFile | None = Field(None, description="The same, from a JSON or YAML file.")
    regex: str | None = Field(None, description="The answer has a match.")
    contains: Strings = Field(
        default_factory=list, description="The answer holds each of these, in any case."
    )
    not_contains: Strings = Field(default_factory=list, description="The answer holds none of these.")
    tool_agreement: Literal["names", "arguments"] | None = Field(
        None, description="The overlap of the tool calls with the recorded ones."
    )

    @field_validator("regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"this is not a regular expression: {error}. Escape or close it.") from None
        return pattern

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if all(getattr(self, key) in (None, []) for key in type(self).model_fields):
            raise ValueError(f"it checks nothing. Set one of {', '.join(type(self).model_fields)}.")
        return self


class Rating(Record):
    """One way to score an output: a rubric for the judge, or a function."""

    score_fn: PythonReference | None = Field(None, description="A function or an Inspect scorer.")
    score_args: dict[str, Any] = Field(default_factory=dict, description="Arguments for an Inspect scorer.")
    rubric_id: str = Field(DEFAULT_RUBRIC, description="A ready rubric, or your name for rubric_text.")
    rubric_text: str | None = Field(None, min_length=1, description="Your own rubric.")
    show_original: bool | None = Field(
        None,
        description="Whether the judge sees the recorded output; by default, if the rubric speaks of it.",
    )
    show_policy: bool = Field(True, description="Whether the judge sees the agent's instructions.")
    policy_file: ExistingFile | None = Field(
        None, description="The instructions to hold both arms to, in place of the recorded system prompt."
    )
    range: tuple[float, float] = Field((0, 1), description="The worst and the best score.")

    @cached_property
    def policy_text(self) -> str | None:
        """Read once, so that an edit during a run cannot give the arms different policies."""
        return read_text(self.policy_file) if self.policy_file else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range[0] >= self.range[1]:
            raise ValueError("range must go from the worst score up to the best, such as [1, 5].")
        if self.rubric_text is None and self.rubric_id not in READY_RUBRICS:
            raise ValueError(
                f"rubric_id {self.rubric_id!r} is not a ready rubric. Add rubric_text, or use one of "
                f"{', '.join(READY_RUBRICS)}."
            )
        if self.score_args and not self.score_fn:
            raise ValueError("score_args has no effect without score_fn. Add that, or remove these.")
        if self.policy_file and not self.show_policy:
            raise ValueError("policy_file has no effect while show_policy is false. Remove one.")
        if self.policy_file and not self.policy_file.read_bytes().strip():
            raise ValueError("policy_file is empty. Put the agent's instructions in it.")
        return self


class MetricConfig(Rating):
    """One named part of the suite score."""

    name: str = Field(min_length=1, description="The metric's name in reports.")
    weight: float = Field(1, ge=0, description="Its weight in the suite score.")
    gate: bool = Field(False, description="Whether it must pass by itself.")
    check: CheckConfig | None = None

    @model_validator(mode="after")
    def _check_stands_alone(self) -> Self:
        if self.check and (others := sorted(self.model_fields_set & set(Rating.model_fields))):
            raise ValueError(f"a check takes no {' or '.join(others)}. Make them two metrics.")
        return self


class ScorerConfig(Rating):
    """How outputs are scored."""

    adapter: Literal["inspect_ai"] = Field(
        "inspect_ai", description="Every judge call goes through Inspect AI."
    )
    judge_provider: str = Field("anthropic", description="Any Inspect provider.")
    judge_model_id: str = Field("claude-haiku-4-5", description="The judge's model at that provider.")
    max_tokens: int | None = Field(
        None, ge=1, description="The longest reply of the judge, with its thinking; by default 4096."
    )
    metrics: list[MetricConfig] = Field(default_factory=list, description="Several metrics in place of one.")
    cache_mode: Literal["auto", "on", "off", "read_only", "refresh"] = Field(
        "auto", description="How stored replays and scores are used."
    )
    judge_recordings: Literal["auto", "always"] = Field(
        "auto", description="Under auto, the judge skips the recordings that cannot change the verdict."
    )
    concurrency: int = Field(64, ge=1, le=1024, description="Scores in flight.")
    watch: Strings | None = Field(None, description="Globs of all the files that a score_fn depends on.")

    @property
    def judge_model(self) -> str:
        return f"{self.judge_provider}/{self.judge_model_id}"

    @property
    def judge_settings(self) -> dict[str, Any]:
        # Room for a model that thinks first, and short of where Inspect streams.
        return {"max_tokens": self.max_tokens or 4096}

    @property
    def all_metrics(self) -> list[MetricConfig]:
        """`metrics`, or else this section's own rating as the one metric."""
        own = {key: getattr(self, key) for key in Rating.model_fields}
        shared = {key: own[key] for key in _FOR_EVERY_METRIC & self.model_fields_set}
        return [
            metric
            if metric.check or _FOR_EVERY_METRIC & metric.model_fields_set
            else metric.model_copy(update=shared)
            for metric in self.metrics
        ] or [MetricConfig(name="score", **own)]

    @field_validator("cache_mode", mode="before")
    @classmethod
    def _yaml_booleans(cls, mode: object) -> object:
        return ("on" if mode else "off") if isinstance(mode, bool) else mode  # YAML reads on and off so.

    @model_validator(mode="after")
    def _metrics_stand_alone(self) -> Self:
        names = [metric.name for metric in self.metrics]
        if names and (own := sorted(self.model_fields_set & set(Rating.model_fields) - _FOR_EVERY_METRIC)):
            raise ValueError(f"{' and '.join(own)} would have no effect beside metrics. Move into a metric.")
        if len(set(names)) < len(names):
            raise ValueError("two metrics have the same name. Rename one.")
        if names and not any(metric.weight for metric in self.metrics):
            raise ValueError("every metric has weight 0. Give one a positive weight.")
        return self
