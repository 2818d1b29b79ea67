"""From structure to behaviour: what replaying the affected traces would take, and the config that does it."""

import json
import math
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import Any

from whatifd.base.home import write_whole
from whatifd.base.record import Record
from whatifd.config import Config
from whatifd.config.source import CohortConfig
from whatifd.config.target import ChangeConfig, PromptEdit
from whatifd.errors import ConfigError
from whatifd.impact.comparison import Comparison
from whatifd.impact.manifest import Manifest
from whatifd.impact.records import BehavioralCheck, ImpactReport
from whatifd.impact.templates import VARIABLE
from whatifd.models.prices import cost_usd
from whatifd.replay.parameters import usable_parameters
from whatifd.traces.messages import text_of, tool_definition, turn_bounds
from whatifd.traces.trace import Message, Trace

REPLAY_SUFFIX = ".affected"
_CHARS_PER_TOKEN = 4
_JUDGE_PROMPT_TOKENS, _JUDGE_ANSWER_TOKENS = 400, 150
_FIRST_LOOK, _LAST_LOOK = 30, 160


class ReplayEstimate:
    """Adds up calls and tokens from the recordings' lengths. It loads no model SDK."""

    def __init__(self, config: Config, comparison: Comparison) -> None:
        self._config, self._new_model = config, comparison.candidate.model
        self._old_model = comparison.baseline.manifest.model if comparison.baseline else None
        self._tool_chars = len(json.dumps(_definitions(comparison.candidate)))
        self._judged = sum(not (m.check or m.score_fn) for m in config.scorer.all_metrics)
        self._traces = 0
        self._use: defaultdict[str | None, list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, trace: Trace, turns: list[int]) -> None:
        """Count one turn, as the mean of those that could be picked."""
        if trace.why_unreplayable:
            return
        messages, bounds = trace.conversation, turn_bounds(trace)
        spans = [bounds[turn] for turn in turns] or bounds
        spans = [span for span in spans if any(m.get("tool_calls") for m in messages[slice(*span)])] or spans
        before = [0, *accumulate(map(_chars, messages))]
        steps = [
            i for start, end in spans for i in range(start, end) if messages[i].get("role") == "assistant"
        ]
        share = self._config.target.repeats / len(spans)
        sent = sum(before[i] + self._tool_chars for i in steps) / _CHARS_PER_TOKEN
        written = sum(before[i + 1] - before[i] for i in steps) / _CHARS_PER_TOKEN
        old = self._old_model or trace.model
        for model in (old or self._new_model, self._new_model or old):
            self._count(model, share, max(len(steps), len(spans)), sent, written)
        read = sum(before[end] / _CHARS_PER_TOKEN + _JUDGE_PROMPT_TOKENS for _, end in spans)
        grades = self._judged * (2 * share + 1 / len(spans))  # Both arms, and the recording once.
        self._count(
            self._config.scorer.judge_model, grades, len(spans), read, _JUDGE_ANSWER_TOKENS * len(spans)
        )
        self._traces += 1

    def _count(self, model: str | None, weight: float, calls: int, sent: float, written: float) -> None:
        use = self._use[model]
        for position, amount in enumerate((calls, sent, written)):
            use[position] += weight * amount

    def check(self, traces_read: int) -> BehavioralCheck:
        costs = [_cost(model, *use) for model, use in self._use.items() if use[0]]
        return BehavioralCheck(
            mode="mock",
            traces=self._traces,
            share_of_traffic=round(self._traces / traces_read, 6),
            model_calls=round(sum(use[0] for use in self._use.values())),
            cost_usd=None if None in costs else round(sum(filter(None, costs)), 4),
        )


def _cost(model: str | None, calls: float, sent: float, written: float) -> float | None:
    # Prices rise with a call's length, so this prices the mean call and not the total.
    one = model and cost_usd(model, input_tokens=round(sent / calls), output_tokens=round(written / calls))
    return one * calls if isinstance(one, float) else None


def _chars(message: Message) -> int:
    text = content if isinstance(content := message.get("content"), str) else text_of(message)
    calls = message.get("tool_calls")
    return len(text) + (sum(len(str(call["function"].get("arguments"))) for call in calls) if calls else 0)


def replay_config(
    config: Config, comparison: Comparison, impact: ImpactReport, *, window_days: float | None, scratch: Path
) -> Config:
    """A regression check of the high and medium traces. Tool definitions are written to `scratch`."""
    affected = impact.behavioral_check.traces if impact.behavioral_check else _FIRST_LOOK
    cohort = config.selection.baseline_cohort
    if cohort.model_fields_set.isdisjoint({"limit", "max_limit"}):
        most = min(affected, _LAST_LOOK)
        cohort = CohortConfig(
            limit=min(affected, _FIRST_LOOK), max_limit=most if most > _FIRST_LOOK else None
        )
    since = f",since:{math.ceil(window_days * 24)}h" if window_days else ""
    cohort = cohort.model_copy(update={"filter": f"affected:medium{since}"})
    update: dict[str, Any] = {
        # Its sample is not the experiment's own, so it has a run history of its own.
        "name": config.experiment + REPLAY_SUFFIX,
        "experiment_shape": "regression_check",
        "selection": config.selection.model_copy(update={"baseline_cohort": cohort}),
    }
    if config.target.kind == "builtin" and config.change.is_empty:
        update |= _arms(config, comparison, impact, scratch)
    elif (
        config.change.is_empty and impact.baseline.source == "ref" and config.control.mode in ("auto", "ref")
    ):
        ref = config.control.ref or (config.impact and config.impact.baseline)
        update["control"] = config.control.model_copy(update={"mode": "ref", "ref": ref})
    return config.model_copy(update=update)


def _arms(config: Config, comparison: Comparison, impact: ImpactReport, scratch: Path) -> dict[str, Any]:
    """The builtin runner's sections: the baseline as the control, and the candidate as the change."""
    new, old = comparison.candidate, comparison.baseline.manifest if comparison.baseline else Manifest()
    changed = {change.component for change in impact.changes if change.severity != "low"}
    parameters = [change.name or "" for change in impact.changes if change.component == "parameters"]
    overrides = {name: (new.parameters or {}).get(name) for name in parameters}
    unsent: list[str] = sorted(changed - {"model", "prompt", "tool", "parameters"})
    unsent += [
        f"parameter {name}" for name, value in overrides.items() if not usable_parameters({name: value}, "")
    ]
    unsent += ["model"] if "model" in changed and not new.model else []
    if unsent:
        raise ConfigError(
            f"The builtin runner cannot apply the change to the {', '.join(unsent)}, so a replay would not "
            "test it. Name your agent under target.runner, or use --behavioral-check mock."
        )
    listed = {change.component for change in impact.changes}
    change: dict[str, Any] = {"overrides": overrides, "model": new.model if "model" in listed else None}
    control: dict[str, Any] = {
        "model": old.model,
        "overrides": {k: v for k, v in (old.parameters or {}).items() if usable_parameters({k: v}, "")},
    }
    target: dict[str, Any] = {"model": old.model or new.model}
    if old.system_prompt is not None and not VARIABLE.search(old.system_prompt):
        control["system_prompt"] = old.system_prompt
    if "prompt" in listed:
        change |= _prompt_change(old.system_prompt, new.system_prompt or "")
    if "tool" in listed:
        change["tools_file"] = _tools_file(new, scratch / "candidate-tools.json")
    if old.tools or (new.tools and "tool" not in listed):
        target["tools_file"] = _tools_file(old if old.tools else new, scratch / "baseline-tools.json")
    return {
        "change": ChangeConfig.model_construct(**change),
        "control": config.control.model_copy(update=_unset_in(config.control, control)),
        "target": config.target.model_copy(update=_unset_in(config.target, target)),
    }


def _unset_in(section: Record, values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not getattr(section, key)}


def _prompt_change(old: str | None, new: str) -> dict[str, Any]:
    """A template cannot be sent as it is, so its edits are made to each trace's own rendering."""
    if not VARIABLE.search(new):
        return {"system_prompt": new}
    pairs = [(a, b) for a, b in zip(VARIABLE.split(old or ""), VARIABLE.split(new), strict=False) if a != b]
    is_plain_edit = old and VARIABLE.findall(old) == VARIABLE.findall(new)
    if not is_plain_edit or any(
        len(before.split()) < 3 or (old or "").count(before) > 1 for before, _ in pairs
    ):
        raise ConfigError(
            "The prompt has variables, and the builtin runner cannot tell their values for this edit. Give "
            "the edit under change.prompt_edits, or name your agent under target.runner."
        )
    return {"prompt_edits": [PromptEdit(find=before, replace=after) for before, after in pairs]}


def _definitions(manifest: Manifest) -> list[dict[str, Any]]:
    return [tool_definition(tool.to_mapping()) for tool in manifest.callable_tools.values()]


def _tools_file(manifest: Manifest, path: Path) -> Path:
    write_whole(path, json.dumps(_definitions(manifest), ensure_ascii=False))
    return path
