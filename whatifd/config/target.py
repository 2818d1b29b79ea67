"""The `target`, `change` and `control` sections: the agent, and how its two arms differ."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from whatifd.base.record import Record
from whatifd.base.usercode import REFERENCE
from whatifd.config.fields import ExistingFile, Strings


def find_python(name: str, folders: list[Path]) -> str | None:
    """The program that `target.python` or `control.python` names, by its path or on the PATH."""
    places = [str(folder.absolute() / Path(name).expanduser()) for folder in folders]
    return next(filter(None, map(shutil.which, places if "/" in name else [name])), None)


class ToolConfig(Record):
    """How one tool's calls are matched with the recording."""

    ignore_args: Strings = Field(default_factory=list, description="Arguments left out of the match.")
    on_miss: Literal["stop", "live", "simulate"] = Field(
        "stop",
        description="Without a recorded result: stop the trace, run the tool, or have a model write one.",
    )
    run: bool = Field(False, description="Whether its calls are handed to the agent, which really runs it.")
    repeatable: bool | None = Field(
        None,
        description="Whether calling it again does no harm; by default, if its name says that it only reads.",
    )
    result: JsonValue = Field(None, description="A fixed result for calls without a recorded one.")

    @property
    def has_result(self) -> bool:
        return "result" in self.model_fields_set

    @model_validator(mode="after")
    def _one_answer_to_a_miss(self) -> Self:
        if self.has_result and "on_miss" in self.model_fields_set:
            raise ValueError("result and on_miss both say what a miss gets. Keep one.")
        if self.run and (self.has_result or self.on_miss != "stop"):
            raise ValueError("with run, no call can miss. Remove run, or else result and on_miss.")
        return self


def settings_of(tool: str, tools: Mapping[str, ToolConfig]) -> ToolConfig:
    """A tool's own entry of `target.tools`, with what that leaves unset taken from `"*"`."""
    own, default = tools.get(tool), tools.get("*")
    if not (own and default):
        return own or default or _NO_SETTINGS
    inherited = default.model_dump(exclude_unset=True)
    if own.model_fields_set & {"on_miss", "result"} or own.run:
        inherited = {
            key: value for key, value in inherited.items() if key not in ("on_miss", "result", "run")
        }
    return ToolConfig(**inherited | own.model_dump(exclude_unset=True))


def is_repeatable(tool: str, tools: Mapping[str, ToolConfig]) -> bool:
    """Whether the tool only reads, as its settings or else its name say."""
    if (settings := settings_of(tool, tools)).repeatable is not None:
        return settings.repeatable
    name = re.split(r"__|[./:]", tool)[-1]  # Without its server's or its module's name.
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    # "get_order" and "web_search" only read. "update_status", "get_or_create" and "check_out" may not.
    says_read = bool(words) and (words[0] in _READS or words[-1] in ("search", "lookup"))
    says_read &= words[:2] not in (["check", "in"], ["check", "out"])
    return says_read and not {"and", "or"} & set(words)


_NO_SETTINGS = ToolConfig()
_READS = {
    *("get", "list", "read", "find", "search", "lookup", "look", "fetch", "query", "retrieve", "check"),
    *("describe", "show", "view", "count", "calculate", "calculator", "think", "grep"),
}


class TargetConfig(Record):
    """The agent under test."""

    runner: str = Field(
        "builtin", description="builtin, command:<argv>, python:module:function or exec:<argv>."
    )
    python: str | None = Field(
        None, description="The agent's own interpreter, which need not have whatifd installed."
    )
    concurrency: int = Field(32, ge=1, le=1024, description="Replays in flight, over both arms.")
    repeats: int = Field(1, ge=1, le=100, description="Replays of each trace in each arm, averaged.")
    allow_hosts: Strings = Field(default_factory=list, description="More hosts that your agent may reach.")
    tools: dict[str, ToolConfig] = Field(
        default_factory=dict, description='Settings by tool name. "*" gives the defaults.'
    )
    watch: Strings | None = Field(
        None, description="Globs of all the files that a runner's results depend on."
    )
    tested_elsewhere: Strings = Field(
        default_factory=list,
        description="Edits that may Ship though no replay runs them: as the report gives them, which "
        "holds until the file is edited again, or file globs, which always hold.",
    )
    model: str | None = Field(None, description="builtin: the model for traces that record none.")
    tools_file: ExistingFile | None = Field(None, description="builtin: tools for traces that record none.")
    fork: Literal["turn", "step", "conversation"] = Field(
        "turn", description="Replay one turn, one model call (builtin only), or a whole conversation."
    )
    user_model: str | None = Field(
        None,
        description="conversation: the provider/model that plays the user, or python:module:function; by "
        "default the judge's model.",
    )
    max_turns: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="conversation: the most turns; by default twice the recorded ones, plus 4.",
    )
    max_steps: int = Field(25, ge=1, description="The most model calls in a row whose tools we answer.")

    @property
    def kind(self) -> str:
        """`builtin`, `command`, `python` or `exec`."""
        return self.runner.partition(":")[0]

    @property
    def is_program(self) -> bool:
        """Whether the runner is a command line, and not a Python function."""
        return self.kind in ("command", "exec")

    @property
    def runs_users_code(self) -> bool:
        """Results may then depend on what we cannot see."""
        return self.kind != "builtin"

    @property
    def has_user_function(self) -> bool:
        """Whether a function plays the user, and not a model."""
        return (self.user_model or "").startswith("python:")

    @field_validator("user_model")
    @classmethod
    def _known_user(cls, name: str | None) -> str | None:
        if name is None or (REFERENCE.fullmatch(name) if name.startswith("python:") else name.strip()):
            return name
        raise ValueError(f"{name!r} cannot play the user. Use provider/model or python:module:function.")

    @field_validator("runner")
    @classmethod
    def _known_runner(cls, runner: str) -> str:
        kind, _, command = runner.partition(":")
        is_program = kind in ("command", "exec") and command.strip()
        if not (runner == "builtin" or is_program or REFERENCE.fullmatch(runner)):
            raise ValueError(
                f"{runner!r} is not a runner. Use builtin, command:<argv>, python:module:function or "
                "exec:<argv>."
            )
        return runner


class PromptEdit(Record):
    """A find-and-replace on each trace's own system prompt."""

    find: str = Field(min_length=1, description="Exact text to look for.")
    replace: str = Field(description="What takes its place.")


class ManagedPrompt(Record):
    """A prompt kept in Langfuse."""

    name: str = Field(description="The prompt's name.")
    label: str | None = Field(None, description="Its label; production unless a version is given.")
    version: int | None = Field(None, ge=1, description="Its version.")

    @model_validator(mode="after")
    def _label_or_version(self) -> Self:
        if self.label and self.version:
            raise ValueError("label and version both pick a prompt. Keep one.")
        return self


class ChangeConfig(Record):
    """What the candidate does differently."""

    system_prompt: str | None = Field(None, description="The new system prompt.")
    system_prompt_file: ExistingFile | None = Field(None, description="A file that holds it.")
    langfuse_prompt: ManagedPrompt | None = Field(None, description="A managed prompt that holds it.")
    prompt_edits: list[PromptEdit] = Field(default_factory=list, description="Edits to the recorded prompt.")
    model: str | None = Field(None, description="The new model.")
    tools_file: ExistingFile | None = Field(
        None, description="The new tool definitions. Not for a runner of your own."
    )
    overrides: dict[str, Any] = Field(
        default_factory=dict,
        description="Passed to a runner of your own as they are. Otherwise settings of the API.",
    )

    @property
    def prompt_keys(self) -> list[str]:
        """The keys that set a new system prompt."""
        keys = ("system_prompt", "system_prompt_file", "langfuse_prompt", "prompt_edits")
        return [key for key in keys if getattr(self, key) not in (None, [])]

    @property
    def is_empty(self) -> bool:
        return not (self.prompt_keys or self.model or self.tools_file or self.overrides)

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if len(self.prompt_keys) > 1:
            raise ValueError(f"{' and '.join(self.prompt_keys)} each set the system prompt. Keep one.")
        return self


class ControlConfig(Record):
    """What the candidate is compared with."""

    mode: Literal["auto", "replay", "ref", "recorded", "baseline"] = Field(
        "auto", description="Where the control's outputs come from."
    )
    ref: str | None = Field(None, description="The git ref to run as the control; by default the merge base.")
    python: str | None = Field(
        None, description="The interpreter of the control: an environment with the base commit's packages."
    )
    system_prompt: str | None = Field(None, description="The control's prompt, in place of the recorded one.")
    model: str | None = Field(None, description="The control's model, in place of the recorded one.")
    overrides: dict[str, Any] = Field(default_factory=dict, description="The control's values for overrides.")
    accept_gap: bool = Field(
        False, description="Whether to Ship though the replay fails on many traces that production answered."
    )
