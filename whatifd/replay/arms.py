"""What each arm is given for a case: the change for the candidate, and its absence for the control."""

import re
from pathlib import Path
from typing import Any

from whatifd.config import Config
from whatifd.config.documents import read_data, read_text
from whatifd.contract import ReplayConfig
from whatifd.errors import ConfigError
from whatifd.models.call import Request
from whatifd.models.names import inspect_name
from whatifd.replay.case import Case
from whatifd.replay.cases import recorded_request, system_texts
from whatifd.replay.parameters import DEFAULT_MAX_TOKENS, PARAMETERS, usable_parameters
from whatifd.traces.messages import SYSTEM_ROLES, tool_definition
from whatifd.traces.trace import Message

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class UnreplayableError(Exception):
    """The case lacks something that the config does not supply. The message says what to set."""


class Arms:
    """Builds each arm's settings. The arms differ only in what `change` names.

    A prompt stands for the first system message. Later ones, such as a customer's details, are kept by the
    builtin runner, and are for a user's runner to build as it does in production.

    `managed_prompt` is the text of `change.langfuse_prompt`. `base_prompt` is the text that
    `change.system_prompt_file` has at the base commit, where that differs.
    """

    def __init__(
        self, config: Config, *, managed_prompt: str | None = None, base_prompt: str | None = None
    ) -> None:
        self._change, self._control, self._target = config.change, config.control, config.target
        file = config.change.system_prompt_file
        self._prompt = read_text(file) if file else config.change.system_prompt
        self._template = managed_prompt
        self._control_prompt = _first(config.control.system_prompt, base_prompt)
        self._new_tools = _read_tools(config.change.tools_file)
        self._spare_tools = _read_tools(config.target.tools_file)

    @property
    def changed_keys(self) -> list[str]:
        """As a Python runner reads them from its `ReplayConfig`."""
        keys = ["system_prompt"] * bool(self._change.prompt_keys) + ["model"] * bool(self._change.model)
        return keys + [f"overrides.{key}" for key in self._change.overrides]

    @property
    def configured_tools(self) -> list[dict[str, Any]]:
        """The definitions that the config supplies, for either arm."""
        return [*self._new_tools, *self._spare_tools]

    def settings(self, case: Case, arm: str) -> ReplayConfig:
        """For a user's runner, which keeps its own defaults for whatever neither arm names."""
        change, recorded = self._change, case.trace.model_parameters
        control = ReplayConfig(
            system_prompt=self._old_prompt(case) if change.prompt_keys else self._control_prompt,
            model=self._control.model or (case.trace.model if change.model else None),
            overrides={key: recorded[key] for key in change.overrides if key in recorded}
            | self._control.overrides,
        )
        if arm == "control":
            return control
        return ReplayConfig(
            system_prompt=self._new_prompt(case) if change.prompt_keys else control.system_prompt,
            model=change.model or control.model,
            overrides=control.overrides | change.overrides,
        )

    def request(self, case: Case, arm: str) -> Request:
        """For the builtin runner: the recorded request, with the arm's settings laid over it."""
        settings = self.settings(case, arm)
        names = (settings.model, case.trace.model, self._target.model)
        model = next(filter(None, (inspect_name(name) for name in names if name)), None)
        if model is None:
            recorded = (
                f"the provider of {case.trace.model} is unknown" if case.trace.model else "it names no model"
            )
            raise UnreplayableError(f"{recorded}; set target.model to provider/model")
        tools = self.tools(case, arm)
        if case.recorded_calls and not self.tools(case, "control"):
            raise UnreplayableError("it calls tools but has no tool definitions; set target.tools_file")
        parameters = usable_parameters(case.trace.model_parameters, model) | usable_parameters(
            settings.overrides, model
        )
        return Request(
            model=model,
            messages=self._messages(case, arm, settings.system_prompt),
            tools=tools,
            settings={"max_tokens": DEFAULT_MAX_TOKENS} | parameters,
        )

    def sends(self, case: Case, override: str) -> bool:
        """Whether the builtin runner's request for the candidate holds this key of `change.overrides`."""
        model = self.request(case, "candidate").model
        return bool(usable_parameters({override: self._change.overrides[override]}, model))

    def tools(self, case: Case, arm: str) -> list[dict[str, Any]]:
        if arm == "candidate" and self._change.tools_file:
            return self._new_tools
        return [tool_definition(tool) for tool in case.trace.tools] or self._spare_tools

    def unknown_keys(self, case: Case) -> list[str]:
        """The changed keys whose value before the change is not known for this case."""
        control = self.settings(case, "control")
        known = {f"overrides.{key}" for key in control.overrides}
        known |= {key for key in ("system_prompt", "model") if getattr(control, key) is not None}
        if self._target.model:
            known.add("model")
        return [key for key in self.changed_keys if key not in known]

    def matched_edits(self, case: Case) -> set[int]:
        """The positions of the prompt edits that find their text in this case."""
        if not self._change.prompt_edits:
            return set()
        later = system_texts(case)[1:] if self._target.kind == "builtin" else []
        return {
            position for text in (self._old_prompt(case) or "", *later) for position in self._edited(text)[1]
        }

    def _messages(self, case: Case, arm: str, prompt: str | None) -> list[Message]:
        recorded, texts = recorded_request(case), system_texts(case)
        if not texts:
            recorded, texts = [{"role": "system"}, *recorded], [""]
        later = (self._edited(text)[0] if arm == "candidate" else text for text in texts[1:])
        sent = iter([_first(prompt, texts[0]), *later])
        messages = []
        for message in recorded:
            if message.get("role") not in SYSTEM_ROLES:
                messages.append(message)
            elif text := next(sent):
                messages.append({"role": "system", "content": text})
        return messages

    def _old_prompt(self, case: Case) -> str | None:
        return _first(self._control_prompt, *system_texts(case))

    def _new_prompt(self, case: Case) -> str | None:
        if self._template is not None:
            return _VARIABLE.sub(lambda match: _variable(case, match[1]), self._template)
        if self._prompt is not None:
            return self._prompt
        old = self._old_prompt(case)
        return old and self._edited(old)[0]

    def _edited(self, prompt: str) -> tuple[str, set[int]]:
        matched = set()
        for position, edit in enumerate(self._change.prompt_edits):
            if edit.find in prompt:
                matched.add(position)
                prompt = prompt.replace(edit.find, edit.replace)
        return prompt, matched


def check_builtin_settings(config: Config) -> None:
    """Refuse names and parameters that the builtin runner would have to pass over."""
    problems = []
    for key, section in (("target", config.target), ("change", config.change), ("control", config.control)):
        if section.model and not inspect_name(section.model):
            problems.append(
                f"{key}.model: the provider of {section.model!r} is unknown. Write provider/model."
            )
        for name, value in getattr(section, "overrides", {}).items():
            if not usable_parameters({name: value}, ""):
                problems.append(
                    f"{key}.overrides.{name}: the builtin runner cannot send this. "
                    f"It takes {', '.join(PARAMETERS)}."
                )
    if problems:
        raise ConfigError("\n".join(problems))


def _first(*texts: str | None) -> str | None:
    return next((text for text in texts if text is not None), None)


def _variable(case: Case, name: str) -> str:
    if name not in case.trace.metadata:
        raise UnreplayableError(f"its metadata has no {name} for the managed prompt; use change.prompt_edits")
    return str(case.trace.metadata[name])


def _read_tools(path: Path | None) -> list[dict[str, Any]]:
    if path is None:
        return []
    data = read_data(path)
    try:
        return [tool_definition(tool) for tool in (data["tools"] if isinstance(data, dict) else data)]
    except (KeyError, TypeError, AttributeError):
        raise ConfigError(
            f"{path} is not a list of tool definitions. Use the OpenAI, Anthropic or MCP shape."
        ) from None
