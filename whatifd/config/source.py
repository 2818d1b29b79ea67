"""The `source` and `selection` sections."""

from difflib import get_close_matches
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from whatifd.base.record import Record
from whatifd.config.fields import PythonReference, Strings
from whatifd.config.filter import parse_filter
from whatifd.errors import ConfigError

Format = Literal[
    "native",
    "langfuse",
    "otel",
    "openinference",
    "langsmith",
    "inspect",
    "openai",
    "anthropic",
    "mlflow",
    "datadog",
    "braintrust",
    "opik",
    "sharegpt",
    "batch",
    "litellm",
    "bedrock",
    "claude-code",
    "codex",
    "adk",
]
LIVE_ADAPTERS = ("langfuse", "phoenix", "mlflow", "datadog", "braintrust")

# The fields that `source.fields` can map. Those in the first group take several names.
_JOINED = ("trace_id", "session_id", "input", "messages", "output", "expected", "system_prompt")
_COLLECTED = ("scores", "tags", "metadata")
_SINGLE = (
    *("timestamp", "user_id", "name", "environment", "release", "model", "model_parameters", "tools"),
    *("history_length", "usage", "url"),
)
_ADAPTERS_OF = {
    "path": ("file",),
    "format": ("file", "python", "phoenix"),
    "fields": ("file", "python"),
    "max_scan": LIVE_ADAPTERS,
    "project": ("phoenix", "mlflow", "datadog", "braintrust"),
    "spans_provider": ("python", "phoenix"),
    "traces_provider": ("python",),
}


class SourceConfig(Record):
    """Where the traces come from."""

    adapter: Literal["file", "langfuse", "phoenix", "mlflow", "datadog", "braintrust", "python"] = Field(
        "file", description="The kind of source."
    )
    path: Strings = Field(default_factory=list, description="Files, folders or globs.")
    format: Format | None = Field(None, description="The files' format, where their content does not tell.")
    fields: dict[str, Strings] = Field(default_factory=dict, description="Our field names mapped to yours.")
    turns: Literal["one", "last", "all"] = Field("one", description="Which turns of a trace to replay.")
    fixed_set: bool = Field(
        False, description="Whether the verdict is about these very cases, with their repeats as evidence."
    )
    max_scan: int = Field(2000, ge=1, description="The most candidates that a live source scans.")
    project: str | None = Field(
        None, description="A Phoenix or Braintrust project, an MLflow experiment, or a Datadog ML app."
    )
    spans_provider: PythonReference | None = Field(None, description="A callable that yields spans.")
    traces_provider: PythonReference | None = Field(None, description="A callable that yields traces.")

    @property
    def is_live(self) -> bool:
        """Whether the traces are asked of a server."""
        return self.adapter in LIVE_ADAPTERS and not self.spans_provider

    @field_validator(*_ADAPTERS_OF)
    @classmethod
    def _used_by_the_adapter(cls, value: object, info: ValidationInfo) -> object:
        key, adapter = info.field_name or "", info.data.get("adapter")
        is_default = value == cls.model_fields[key].get_default(call_default_factory=True)
        if adapter and adapter not in _ADAPTERS_OF[key] and not is_default:
            raise ValueError(
                f"adapter: {adapter} does not use this. Remove it, or set adapter: {_ADAPTERS_OF[key][0]}."
            )
        return value

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, fields: dict[str, list[str]]) -> dict[str, list[str]]:
        known = (*_JOINED, *_COLLECTED, *_SINGLE)
        for field, names in fields.items():
            group, _, below = field.partition(".")
            if field not in known and not (group in ("scores", "metadata") and below):
                nearest = get_close_matches({"id": "trace_id"}.get(field, field).lower(), known, n=1)
                advice = f"Did you mean {nearest[0]}?" if nearest else f"Use {', '.join(known)}."
                raise ValueError(
                    f"{field!r} is not a field of a trace. {advice} Your own name goes on the right."
                )
            if not names or not all(names) or (len(names) > 1 and field not in (*_JOINED, *_COLLECTED)):
                raise ValueError(f"{field} needs one name from your records, as in {field}: my_column.")
        return fields

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.adapter == "file" and not (self.path and all(self.path)):
            raise ValueError("adapter: file needs a path. Add one, such as path: traces.jsonl.")
        if self.adapter == "python" and bool(self.spans_provider) == bool(self.traces_provider):
            raise ValueError("adapter: python needs either traces_provider or spans_provider. Set one.")
        if self.spans_provider and (self.fields or self.project or self.max_scan != 2000):
            raise ValueError("fields, project and max_scan have no effect on a spans_provider. Remove them.")
        if self.fixed_set and self.is_live:
            raise ValueError("a live source is no fixed_set. Save the cases with whatifd cases add first.")
        if self.format and self.adapter != "file" and not self.spans_provider:
            raise ValueError("format has an effect only on files and on a spans_provider. Remove it.")
        if self.fields and self.format not in (None, "native"):
            raise ValueError(f"fields has no effect on format: {self.format}. Remove one of the two.")
        return self


class CohortConfig(Record):
    """One cohort's sample."""

    limit: int = Field(30, ge=1, description="How many traces always run.")
    max_limit: int | None = Field(None, ge=1, description="An undecided cohort grows up to this many.")
    filter: str | None = Field(None, description="Terms joined by commas, all of which must hold.")

    @field_validator("filter")
    @classmethod
    def _well_formed(cls, text: str | None) -> str | None:
        try:
            parse_filter(text)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return text

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        if self.max_limit is not None and self.max_limit < self.limit:
            raise ValueError(f"max_limit is below limit ({self.limit}). Raise it, or leave it out.")
        return self


class FailureCohortConfig(CohortConfig):
    """The sample of traces that the change should fix."""

    limit: int = Field(20, ge=1, description="How many traces always run.")


class SelectionConfig(Record):
    """Which traces are replayed."""

    seed: int = Field(0, ge=0, description="Fixes the sample and the intervals.")
    score_name: str | None = Field(None, description="The score that filters read, where there are several.")
    accept_unreplayable: bool = Field(
        False,
        description="Whether to Ship though the share of sampled traces that cannot be replayed is over "
        "`decision.max_mean_drop`.",
    )
    probes: bool = Field(True, description="Whether to look for harm to rare kinds of request before a Ship.")
    failure_cohort: FailureCohortConfig = Field(default_factory=FailureCohortConfig)
    baseline_cohort: CohortConfig = Field(default_factory=CohortConfig)
