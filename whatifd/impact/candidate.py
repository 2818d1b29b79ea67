"""The new manifest as edits to the earlier one, which the builtin runner can replay."""

from collections.abc import Sequence
from dataclasses import replace

from whatifd.config.target import PromptEdit
from whatifd.errors import ConfigError
from whatifd.impact.agent_rules import same_model
from whatifd.impact.manifest import Manifest
from whatifd.impact.records import Change
from whatifd.impact.templates import VARIABLE
from whatifd.replay.overrides import override_problem
from whatifd.replay.variant import Edits, Original, Variant


def manifest_candidate(old: Manifest, new: Manifest, changes: Sequence[Change], told: Variant) -> Variant:
    """`told` is the config's candidate. Each change is laid over its edits, so that none goes untested."""
    changed = {change.component for change in changes}
    parameters = [change.name or "" for change in changes if change.component == "parameters"]
    overrides = {name: (new.parameters or {}).get(name) for name in parameters}
    unsent: list[str] = sorted(changed - {"model", "prompt", "tool", "parameters"})
    unsent += [f"parameter {name}" for name in overrides if not _is_usable(name, overrides[name])]
    unsent += ["model"] if "model" in changed and not (new.model or told.edits.model) else []
    if unsent:
        raise ConfigError(
            f"The builtin runner cannot apply the change to the {', '.join(unsent)}, so a replay would not "
            "test it. Name your agent under target.runner, or use --behavioral-check mock."
        )
    edits = replace(told.edits, overrides={**told.edits.overrides, **overrides})
    if "prompt" in changed:
        edits = _with_prompt(edits, old.system_prompt or "", new.system_prompt or "")
    if "tool" in changed:
        edits = replace(edits, tools=new.tool_definitions)
    # The config may name the same model, with its provider.
    if "model" in changed and new.model and not same_model(edits.model or "", new.model, from_trace=False):
        edits = replace(edits, model=new.model)
    known = told.original  # What the config says of the old agent comes first.
    is_whole = old.system_prompt is not None and not VARIABLE.search(old.system_prompt)
    original = Original(
        system_prompt=known.system_prompt or (old.system_prompt if is_whole else None),
        model=known.model or old.model,
        overrides=known.overrides or {k: v for k, v in (old.parameters or {}).items() if _is_usable(k, v)},
        spare_model=known.spare_model or old.model or new.model,
        spare_tools=known.spare_tools or (old if old.tools or "tool" in changed else new).tool_definitions,
    )
    return replace(told, edits=edits, original=original)


def _is_usable(name: str, value: object) -> bool:
    return not override_problem(name, value)


def _with_prompt(edits: Edits, old: str, new: str) -> Edits:
    """A template cannot be sent as it is, so its edits are made to each trace's own rendering."""
    bare = Edits(model=edits.model, tools=edits.tools, overrides=edits.overrides)
    if not VARIABLE.search(new):
        return replace(bare, system_prompt=new)
    pairs = [(a, b) for a, b in zip(VARIABLE.split(old), VARIABLE.split(new), strict=False) if a != b]
    can_be_found = all(len(before.split()) >= 3 and old.count(before) == 1 for before, _ in pairs)
    if can_be_found and VARIABLE.findall(old) == VARIABLE.findall(new):
        return replace(bare, prompt_edits=[PromptEdit(find=before, replace=after) for before, after in pairs])
    if edits.prompt_edits or edits.is_template:
        return edits
    raise ConfigError(
        "The prompt has variables, and the builtin runner cannot tell their values for this edit. Name the "
        "earlier manifest with --baseline, give the edit under change.prompt_edits, or name your agent "
        "under target.runner."
    )
