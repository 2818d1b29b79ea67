"""Checks of the config against the selected cases, made before anything is spent."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from whatifd.config import Config
from whatifd.errors import ConfigError
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.sample import unreplayable_findings
from whatifd.experiment.selection import Origin
from whatifd.replay.case import Case, traces_of
from whatifd.replay.cases import system_texts
from whatifd.replay.sent_tools import LOST_OPTIONS
from whatifd.store.project import Project
from whatifd.traces.adapters import is_read_whole, iter_traces
from whatifd.traces.matching import filter_names
from whatifd.traces.messages import tool_calls_of, tool_definition
from whatifd.traces.spelling import Name, Spelling, policy_names
from whatifd.traces.trace import Trace


def preflight(arms: Arms, origin: Origin, cases: list[Case]) -> list[str]:
    """The warnings to print. Raises `ConfigError` for a setting that cannot mean what it says."""
    config = arms.config
    traces = traces_of(cases)
    _check_names(config, arms, traces)
    if unpaired := arms.choice.unpaired_tools:
        unpaired.check(call.name for case in cases for call in case.recorded_calls)
    if problems := [
        *_prompt_problems(arms, cases),
        *_unsent_overrides(arms, cases),
        *_unsent_tool_edits(arms, cases),
    ]:
        raise ConfigError("\n".join(problems))
    gaps = unreplayable_findings(config, origin, traces)
    return [
        *_wiped_text(arms, cases),
        *(f"Warning: this run cannot Ship. {gap.fix}" for gap in gaps if gap.severity == "blocks_ship"),
    ]


def _check_names(config: Config, arms: Arms, sample: list[Trace]) -> None:
    names = [*policy_names(config.decision, "decision"), *_tool_names(config, arms)]
    if not is_read_whole(config):  # The others are checked on the way.
        names += filter_names(config)
    spelling = Spelling(names)
    spelling.observe(sample)
    if any(spelling.problems()):  # It may be only the sample that lacks a name.
        spelling.search(iter_traces(config))
    spelling.check()


def _tool_names(config: Config, arms: Arms) -> Iterator[Name]:
    code = _Code(config)
    for tool, settings in config.target.tools.items():
        if tool != "*":
            yield Name("target.tools", tool, partial(_tools, arms), is_elsewhere=code.has)
        for argument in settings.ignore_args:
            key = f"target.tools.{tool}.ignore_args"
            yield Name(key, argument, partial(_arguments, arms, tool), is_elsewhere=code.has)


class _Code:
    """A user's runner may have a tool or an argument that is newer than the traces."""

    def __init__(self, config: Config) -> None:
        self._project = Project(config) if config.target.runs_users_code else None

    def has(self, name: str) -> bool:
        word = re.compile(rb"\b%b\b" % re.escape(name.encode()))
        for path in (self._project and self._project.everything) or ():
            with suppress(OSError):
                if word.search(path.read_bytes()):
                    return True
        return False


def _definitions(arms: Arms, trace: Trace) -> list[dict[str, Any]]:
    return [
        tool["function"]
        for tool in (
            *map(tool_definition, trace.tools),
            *(arms.edits.tools or ()),
            *arms.original.spare_tools,
        )
    ]


def _tools(arms: Arms, trace: Trace) -> Iterator[str]:
    yield from (definition["name"] for definition in _definitions(arms, trace))
    yield from (call.name for call in tool_calls_of(trace.messages))
    yield from (tool["name"] for tool in trace.provider_tools if "name" in tool)


def _arguments(arms: Arms, tool: str, trace: Trace) -> Iterator[str]:
    for definition in _definitions(arms, trace):
        if tool in (definition["name"], "*"):
            yield from definition["parameters"].get("properties") or ()
    for call in tool_calls_of(trace.messages):
        if tool in (call.name, "*") and isinstance(call.args, dict):
            named = call.args.get("kwargs")
            yield from named if isinstance(named, dict) else call.args


def _prompt_problems(arms: Arms, cases: list[Case]) -> Iterator[str]:
    matched = {position for case in cases for position in arms.matched_edits(case)}
    for position, edit in enumerate(arms.edits.prompt_edits):
        if position in matched:
            continue
        advice = "Copy the text exactly; whatifd traces --jsonl prints it."
        if any(edit.find in (case.system_prompt or "") for case in cases):
            advice = (
                "An edit must lie within one system message, and a runner of your own is given only the "
                "first. Split the edit, or make it in your agent's code."
            )
        yield (
            f"change.prompt_edits[{position}].find matches the system prompt of none of the "
            f"{len(cases):,} selected cases. {advice}"
        )
    if arms.edits.system_prompt is not None and 2 * sum(
        _repeats_later_text(arms, case) for case in cases
    ) > len(cases):
        yield (
            f"change.{arms.edits.prompt_key} replaces only the first system message, but it also "
            "holds most of a later one, which would still be sent as recorded. Take that text out. To "
            "change a later message, use change.prompt_edits."
        )


def _repeats_later_text(arms: Arms, case: Case) -> bool:
    """An edit to such a copy would be undone by the recorded message that follows it."""
    first, *later = system_texts(case) or [""]
    added = set((arms.candidate.variant.settings(case).system_prompt or "").splitlines()) - set(
        first.splitlines()
    )
    copied = (sum(len(line) for line in text.splitlines() if line in added) for text in later)
    return any(2 * length > len(text) for length, text in zip(copied, later, strict=True))


def _wiped_text(arms: Arms, cases: list[Case]) -> Iterator[str]:
    if arms.edits.system_prompt is None:
        return
    recorded = {text for case in cases for text in system_texts(case)[:1]}
    if len(recorded) > len({arms.candidate.variant.settings(case).system_prompt for case in cases}):
        yield (
            f"Warning: the selected traces have {len(recorded):,} different system prompts, and "
            f"change.{arms.edits.prompt_key} replaces each one whole. To keep the text that differs, "
            "such as a customer's details, use change.prompt_edits."
        )


def _unsent_overrides(arms: Arms, cases: list[Case]) -> Iterator[str]:
    keys = dict.fromkeys(arms.original.overrides, "control") | dict.fromkeys(arms.edits.overrides, "change")
    for key, section in keys.items():
        runner = arms.control if section == "control" and arms.choice.is_replayed else arms.candidate
        if cases and not any(runner.takes(case, key) for case in cases):
            yield (
                f"{section}.overrides.{key}: the recorded requests to {runner.job(cases[0]).model} cannot "
                "take this, so it would go untested. Use that API's own setting, or remove it."
            )


def _unsent_tool_edits(arms: Arms, cases: list[Case]) -> Iterator[str]:
    """With a new model, what is lost may be that model's lack, which the report names."""
    if arms.edits.tools is None or arms.edits.model or not arms.choice.is_replayed:
        return
    unsent = arms.unsent(cases)
    if lost := sorted((unsent.candidate - unsent.control).keys() & LOST_OPTIONS.values()):
        yield (
            f"change.tools_file: {arms.candidate.job(cases[0]).model} cannot be given {' or '.join(lost)}, "
            "so that would go untested. Remove it."
        )
