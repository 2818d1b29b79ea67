"""From structure to behaviour: what replaying the affected traces would take, and the config that does it."""

import json
import math
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from typing import Any

from whatifd.config import Config
from whatifd.config.source import CohortConfig
from whatifd.config.target import PromptEdit
from whatifd.errors import ConfigError
from whatifd.experiment.change import candidate_of
from whatifd.impact.comparison import Comparison
from whatifd.impact.manifest import Manifest
from whatifd.impact.records import BehavioralCheck, ImpactReport
from whatifd.impact.templates import VARIABLE
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS
from whatifd.models.prices import cost_usd
from whatifd.models.wire import CHARACTERS_PER_TOKEN
from whatifd.replay.parameters import usable_parameters
from whatifd.replay.variant import Edits, Original, Variant
from whatifd.traces.messages import text_of, tool_definition, turn_bounds
from whatifd.traces.trace import Message, Trace

REPLAY_SUFFIX = ".affected"
_JUDGE_PROMPT_TOKENS = 400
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
        before = [0, *accumulate(map(_chars, messages))]
        steps = [
            i for start, end in spans for i in range(start, end) if messages[i].get("role") == "assistant"
        ]
        share = self._config.target.repeats / len(spans)
        sent = sum(before[i] + self._tool_chars for i in steps) / CHARACTERS_PER_TOKEN
        written = sum(before[i + 1] - before[i] for i in steps) / CHARACTERS_PER_TOKEN
        old = self._old_model or trace.model
        for model in (old or self._new_model, self._new_model or old):
            self._count(model, share, max(len(steps), len(spans)), sent, written)
        read = sum(before[end] / CHARACTERS_PER_TOKEN + _JUDGE_PROMPT_TOKENS for _, end in spans)
        grades = self._judged * (2 * share + 1 / len(spans))  # Both arms, and the recording once.
        self._count(
            self._config.scorer.judge_model, grades, len(spans), read, TYPICAL_OUTPUT_TOKENS * len(spans)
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


def affected_sample(config: Config, impact: ImpactReport, *, window_days: float | None) -> Config:
    """The config, narrowed to a regression check of the high and medium traces."""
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
    is_ref = impact.baseline.source == "ref" and config.control.mode in ("auto", "ref")
    if config.target.runs_users_code and config.change.is_empty and is_ref:
        ref = config.control.ref or (config.impact and config.impact.baseline)
        update["control"] = config.control.model_copy(update={"mode": "ref", "ref": ref})
    return config.model_copy(update=update)


def manifest_candidate(config: Config, comparison: Comparison, impact: ImpactReport) -> Variant | None:
    """The new manifest as edits to the old one, unless the config's own runner or change is to be tested."""
    if config.target.runs_users_code or not config.change.is_empty:
        return None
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
    edits = _prompt_change(old.system_prompt, new.system_prompt or "") if "prompt" in listed else Edits()
    edits = replace(
        edits,
        model=new.model if "model" in listed else None,
        tools=_definitions(new) if "tool" in listed else None,
        overrides=overrides,
    )
    told = candidate_of(config).original  # What the config says of the old agent comes first.
    is_whole = old.system_prompt is not None and not VARIABLE.search(old.system_prompt)
    original = Original(
        system_prompt=told.system_prompt or (old.system_prompt if is_whole else None),
        model=told.model or old.model,
        overrides=told.overrides
        or {k: v for k, v in (old.parameters or {}).items() if usable_parameters({k: v}, "")},
        spare_model=told.spare_model or old.model or new.model,
        spare_tools=told.spare_tools or _definitions(old if old.tools or "tool" in listed else new),
    )
    return Variant("candidate", edits=edits, original=original)


def _prompt_change(old: str | None, new: str) -> Edits:
    """A template cannot be sent as it is, so its edits are made to each trace's own rendering."""
    if not VARIABLE.search(new):
        return Edits(system_prompt=new)
    pairs = [(a, b) for a, b in zip(VARIABLE.split(old or ""), VARIABLE.split(new), strict=False) if a != b]
    is_plain_edit = old and VARIABLE.findall(old) == VARIABLE.findall(new)
    if not is_plain_edit or any(
        len(before.split()) < 3 or (old or "").count(before) > 1 for before, _ in pairs
    ):
        raise ConfigError(
            "The prompt has variables, and the builtin runner cannot tell their values for this edit. Give "
            "the edit under change.prompt_edits, or name your agent under target.runner."
        )
    return Edits(prompt_edits=[PromptEdit(find=before, replace=after) for before, after in pairs])


def _definitions(manifest: Manifest) -> list[dict[str, Any]]:
    return [tool_definition(tool.to_mapping()) for tool in manifest.callable_tools.values()]
