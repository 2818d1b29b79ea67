"""The rules that apply to each trace, given what is known of the agent that recorded it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from whatifd.base.hashing import digest
from whatifd.config.documents import read_text
from whatifd.errors import ConfigError
from whatifd.impact.agent_rules import (
    example_rules,
    model_rules,
    output_rules,
    parameter_rules,
    part_rules,
    workflow_rules,
)
from whatifd.impact.manifest import Manifest
from whatifd.impact.parse import Parser
from whatifd.impact.prompt_rules import prompt_rules
from whatifd.impact.prompt_sections import tidy
from whatifd.impact.records import ManifestSource
from whatifd.impact.rule import ChangeRule, everywhere, rule
from whatifd.impact.templates import Template, Unrendered
from whatifd.impact.tool_rules import moved_rules, tool_rules, unserved_rule
from whatifd.traces.messages import system_prompt_of
from whatifd.traces.trace import Trace

_MAX_REMEMBERED = 512
_MAYBE_REMOVED = rule(
    "prompt",
    "variables",
    "modified",
    "stand for prose in the traces, so text may have been removed. A baseline manifest would tell",
    "low",
    everywhere("low", "text may have been removed beside one of the prompt's variables"),
)


@dataclass(frozen=True)
class EarlierManifest:
    """A manifest to compare with. It is not `trusted` if it may itself hold the change under test."""

    manifest: Manifest
    source: ManifestSource
    description: str
    trusted: bool = True


@dataclass(frozen=True, eq=False)
class Plan:
    """One component's rules. `source` is where its earlier state came from, or `None` if it is unknown."""

    component: str
    source: str | None
    rules: list[ChangeRule] = field(default_factory=list)
    prompt_share: float = 0.0


class ManifestDiff:
    """Each component is compared with the first that records it: a manifest that the user named or
    that git holds, then the trace itself, then the manifest that was last recorded.
    """

    def __init__(self, candidate: Manifest, baseline: EarlierManifest | None, *, threshold: float) -> None:
        self.candidate, self.baseline, self._threshold = candidate, baseline, threshold
        self._template = Template(candidate.system_prompt or "")
        prompts = [part.content.get("system_prompt") for part in (candidate.subagents or {}).values()]
        self._subagent_prompts = [(Template(prompt), prompt) for prompt in prompts if prompt]
        self._remembered: dict[tuple[str, str | Unrendered], Plan | None] = {}
        self.earlier = old = baseline.manifest if baseline else Manifest()
        self.unstated = [
            key
            for key in ("model", "system_prompt", "tools")
            if getattr(old, key) is getattr(candidate, key) is None
        ]
        self.plans = [
            self._against_manifest(key, old)
            for key in Manifest.__dataclass_fields__
            if _stated(old, key) is not None or _stated(candidate, key) is not None
        ]
        self._traces_first = baseline is None or baseline.source == "recorded"

    def plans_for(self, trace: Trace) -> list[Plan]:
        plans = []
        for plan in self.plans:
            key = plan.component
            asks_trace = key in _RECORDED and (plan.source is None or self._traces_first)
            stated = getattr(self.candidate, key) is not None
            plans.append((asks_trace and stated and self._against_trace(key, trace)) or plan)
        return plans

    def _against_manifest(self, key: str, baseline: Manifest) -> Plan:
        old, new = _stated(baseline, key), _stated(self.candidate, key)
        if key == "parameters" and old is None and baseline.model:
            old = {}  # A manifest that names a model and no parameters uses the defaults.
        if key == "few_shot_examples" and old is None and self.baseline:
            old = []
        if old is None:
            return Plan(key, None, self._without_baseline(key))
        assert self.baseline
        source, trusted = self.baseline.source, self.baseline.trusted
        rules: Iterable[ChangeRule]
        match key:
            case "system_prompt":
                return Plan(
                    key, source, *prompt_rules(old, new or "", threshold=self._threshold, from_trace=False)
                )
            case "model":
                rules = model_rules(old, new or "", from_trace=False)
            case "parameters":
                rules = parameter_rules(old, new or {})
            case "few_shot_examples":
                rules = example_rules(old, new or [])
            case "tools":
                tools = baseline.callable_tools, self.candidate.callable_tools
                rules = list(tool_rules(*tools, threshold=self._threshold))
                covered = {r.change.name or "" for r in rules if r.change.kind != "added"}
                rules += moved_rules(baseline, self.candidate)
                if not trusted and self.candidate.tools is not None:
                    rules.append(unserved_rule(self.candidate, skip=covered))
            case "skills" | "subagents":
                rules = part_rules("skill" if key == "skills" else "subagent", old, new or {})
            case "output_schema":
                rules = output_rules(None if old == new and not trusted else old, self.candidate)
            case _:
                rules = workflow_rules(old, new)
        return Plan(key, source, list(rules))

    def _without_baseline(self, key: str) -> list[ChangeRule]:
        if key == "tools" and self.candidate.tools is not None:
            return [unserved_rule(self.candidate)]
        return list(output_rules(None, self.candidate)) if key == "output_schema" else []

    def _against_trace(self, key: str, trace: Trace) -> Plan | None:
        if not (recorded := _RECORDED[key](trace)):
            return None
        if key != "tools" and self._subagent_prompts and self._is_a_subagents(trace):
            return None
        if key == "system_prompt":
            recorded = self._template.unrender(tidy(recorded))
        elif key == "parameters":  # Tracers add the SDK's defaults, and leave others out.
            recorded = {name: recorded[name] for name in self.candidate.parameters or () if name in recorded}
        known = key, recorded if isinstance(recorded, str | Unrendered) else digest(recorded)
        if known not in self._remembered:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[known] = self._against_recorded(key, recorded)
        return self._remembered[known]

    def _is_a_subagents(self, trace: Trace) -> bool:
        """Whether the recorded request is one that a subagent made."""
        prompt = tidy(system_prompt_of(trace.conversation) or "")
        return any(template.unrender(prompt).prompt == own for template, own in self._subagent_prompts)

    def _against_recorded(self, key: str, old: Any) -> Plan | None:
        new = getattr(self.candidate, key)
        if key == "system_prompt":
            edits, share = prompt_rules(old.prompt, new, threshold=self._threshold, from_trace=True)
            return Plan(key, "traces", [*edits, _MAYBE_REMOVED] if old.hides_prose else edits, share)
        if key == "model":
            return Plan(key, "traces", list(model_rules(old, new, from_trace=True)))
        if key == "parameters":
            rules = list(parameter_rules(old, {name: new[name] for name in old}))
            return Plan(key, "traces", rules) if rules or len(old) == len(new) else None
        return self._against_recorded_tools(old)

    def _against_recorded_tools(self, definitions: list[dict[str, Any]]) -> Plan | None:
        try:
            old = Parser("", Path(), read_text).tools(definitions)
        except ConfigError:
            return None
        served = self.candidate.callable_tools
        old = {
            name: replace(
                tool, returns=None, description=tool.description or served.get(name, tool).description
            )
            for name, tool in old.items()
            if not self.candidate.serves_unlisted(name)
        }
        # A request holds no return schemas, nor the tools of agents that were not asked.
        new = {
            name: replace(tool, returns=None, settings=None)
            for name, tool in served.items()
            if name in old or name in (self.candidate.tools or ())
        }
        rules = list(tool_rules(old, new, threshold=self._threshold))
        return Plan("tools", "traces", [*rules, unserved_rule(self.candidate, skip=old)])


def _stated(manifest: Manifest, key: str) -> Any:
    value = getattr(manifest, key)
    return manifest.callable_tools or value if key == "tools" else value


_RECORDED: dict[str, Callable[[Trace], Any]] = {
    "model": lambda trace: trace.model,
    "parameters": lambda trace: trace.model_parameters,
    "system_prompt": lambda trace: system_prompt_of(trace.conversation),
    "tools": lambda trace: trace.tools,
}
