"""One version of an agent, and what it is given for a case."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from whatifd.config.target import PromptEdit
from whatifd.contract import ReplayConfig
from whatifd.replay.case import Case
from whatifd.replay.cases import system_texts
from whatifd.replay.code import Code
from whatifd.traces.messages import tool_definition

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

ToolDefinitions = list[dict[str, Any]]


class UnreplayableError(Exception):
    """The case lacks something that the config does not supply. The message says what to set."""


@dataclass(frozen=True, kw_only=True)
class Edits:
    """What a variant does differently, as values.

    A prompt stands for the first system message. Later ones, such as a customer's details, are kept by the
    builtin runner, and are for a user's runner to build as it does in production.

    Attributes:
        is_template: The prompt's `{{variables}}` come from each trace's metadata.
        prompt_key: The key of `change` that gave `system_prompt`, for messages.
        provider_tools: These take the place of the recorded tools that are no functions.
    """

    system_prompt: str | None = None
    is_template: bool = False
    prompt_key: str = "system_prompt"
    prompt_edits: Sequence[PromptEdit] = ()
    model: str | None = None
    tools: ToolDefinitions | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    provider_tools: list[dict[str, Any]] | None = None

    @property
    def keys(self) -> list[str]:
        """The settings that it changes, as a Python runner reads them from its `ReplayConfig`."""
        is_set = {"system_prompt": self.system_prompt is not None or self.prompt_edits, "model": self.model}
        return [*(key for key in is_set if is_set[key]), *(f"overrides.{key}" for key in self.overrides)]

    def edited(self, prompt: str) -> tuple[str, set[int]]:
        """The prompt after `prompt_edits`, and the positions of those that found their text."""
        matched = set()
        for position, edit in enumerate(self.prompt_edits):
            if edit.find in prompt:
                matched.add(position)
                prompt = prompt.replace(edit.find, edit.replace)
        return prompt, matched


@dataclass(frozen=True, kw_only=True)
class Original:
    """What is known of the agent before any edit, besides what the traces record.

    Attributes:
        system_prompt, model, overrides: These take the place of the recorded values.
        spare_model, spare_tools, spare_provider_tools: These serve the traces that record none.
        varied: The settings that some variant edits. The others get the recorded value there, and not
            the runner's default, which may already hold the edit.
    """

    system_prompt: str | None = None
    model: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    spare_model: str | None = None
    spare_tools: ToolDefinitions = field(default_factory=list)
    varied: Collection[str] = ()
    spare_provider_tools: list[dict[str, Any]] = field(default_factory=list)

    def prompt(self, case: Case) -> str | None:
        return next(iter(system_texts(case)), None) if self.system_prompt is None else self.system_prompt

    def settings(self, case: Case) -> ReplayConfig:
        parameters = case.trace.model_parameters
        recorded = {key: value for key, value in parameters.items() if f"overrides.{key}" in self.varied}
        return ReplayConfig(
            system_prompt=self.prompt(case) if "system_prompt" in self.varied else self.system_prompt,
            model=self.model or (case.trace.model if "model" in self.varied else None),
            overrides={**recorded, **self.overrides},
        )

    def tools(self, case: Case) -> ToolDefinitions:
        return [tool_definition(tool) for tool in case.trace.tools] or self.spare_tools

    def unknown_keys(self, case: Case) -> list[str]:
        """The varied settings whose value before the change is not known for this case."""
        settings = self.settings(case)
        values = {"system_prompt": settings.system_prompt, "model": settings.model or self.spare_model}
        known = {key for key, value in values.items() if value is not None}
        known |= {f"overrides.{key}" for key in settings.overrides}
        return [key for key in self.varied if key not in known]


@dataclass(frozen=True)
class Variant:
    """Some code with some edits. A control has no edits. Names must differ within a session.

    `stored_as` takes the name's place in the store, so that a change has one set of draws under any name.
    If it `is_paced`, a stored reply takes as long as it first did, so that the agent's timeouts can expire.
    """

    name: str
    code: Code = field(default_factory=Code)
    edits: Edits = field(default_factory=Edits)
    original: Original = field(default_factory=Original)
    stored_as: str | None = None
    is_paced: bool = False

    @property
    def draws(self) -> str:
        return self.stored_as or self.name

    def settings(self, case: Case) -> ReplayConfig:
        """Raises `UnreplayableError` where the case lacks a variable of the prompt."""
        before, edits = self.original.settings(case), self.edits
        return ReplayConfig(
            system_prompt=self._prompt(case) if "system_prompt" in edits.keys else before.system_prompt,
            model=edits.model or before.model,
            overrides={**before.overrides, **edits.overrides},
        )

    def tools(self, case: Case) -> ToolDefinitions:
        return self.original.tools(case) if self.edits.tools is None else self.edits.tools

    def provider_tools(self, case: Case) -> list[dict[str, Any]]:
        if self.edits.provider_tools is not None:
            return self.edits.provider_tools
        return case.trace.provider_tools or ([] if case.trace.tools else self.original.spare_provider_tools)

    def _prompt(self, case: Case) -> str | None:
        prompt = self.edits.system_prompt
        if prompt is None:
            old = self.original.prompt(case)
            return old and self.edits.edited(old)[0]
        if self.edits.is_template:
            return _VARIABLE.sub(lambda match: _variable(case, match[1]), prompt)
        return prompt


def side_by_side(variants: Sequence[Variant]) -> list[Variant]:
    """The variants, each told which settings the others edit."""
    varied = list(dict.fromkeys(key for v in variants for key in (*v.original.varied, *v.edits.keys)))
    return [replace(variant, original=replace(variant.original, varied=varied)) for variant in variants]


def _variable(case: Case, name: str) -> str:
    if name not in case.trace.metadata:
        raise UnreplayableError(f"its metadata has no {name} for the managed prompt; use change.prompt_edits")
    return str(case.trace.metadata[name])
