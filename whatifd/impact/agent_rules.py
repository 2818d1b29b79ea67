"""Rules for the model, its parameters, examples, skills, subagents, the output schema and the workflow."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from whatifd.base.hashing import digest
from whatifd.impact.activity import Activity
from whatifd.impact.manifest import Manifest, Part, Schema
from whatifd.impact.records import ChangeKind, Severity
from whatifd.impact.rule import ChangeRule, Hit, Probe, everywhere, likely_rename, rule, worst_of
from whatifd.impact.schema_diff import differences
from whatifd.impact.schemas import Checker
from whatifd.impact.tool_rules import old_checker, summarize

_PROVIDER = re.compile(
    r"(?:([\w./-]+)/|(openai|anthropic|google_\w+|azure_openai|bedrock\w*|ollama|groq):)?(.*)", re.S
)
_SNAPSHOT = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{3,4})$")


def same_model(old: str, new: str, *, from_trace: bool) -> bool:
    """A provider counts only where both name one. A trace may hold the dated snapshot behind an alias."""
    (old_provider, old_name), (new_provider, new_name) = _split(old), _split(new)
    if from_trace:
        return new_name.removesuffix("-latest") == _SNAPSHOT.sub("", old_name) or new_name == old_name
    return old_name == new_name and (old_provider == new_provider or not (old_provider and new_provider))


def _split(model: str) -> tuple[str | None, str]:
    match = _PROVIDER.fullmatch(model.lower())
    assert match
    return match[1] or match[2], match[3]


def model_rules(old: str, new: str, *, from_trace: bool) -> Iterator[ChangeRule]:
    if not same_model(old, new, from_trace=from_trace):
        swap = f"{old} -> {new or 'not stated'}"
        yield rule(
            "model", None, "modified", swap, "medium", everywhere("medium", f"the model changed: {swap}")
        )


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key))


def parameter_rules(old: dict[str, Any], new: dict[str, Any]) -> Iterator[ChangeRule]:
    for name in _differing(old, new):
        kind: ChangeKind = "added" if name not in old else "removed" if name not in new else "modified"
        # Text, such as a stop sequence or a user's id, may be trace content.
        before, after = (
            "unset" if value is None else value if isinstance(value, int | float) else None
            for value in (old.get(name), new.get(name))
        )
        summary = kind if before is None or after is None else f"{before} -> {after}"
        probe = everywhere("medium", f"the model parameter {name} changed")
        yield rule("parameters", name, kind, summary, "medium", probe)


def example_rules(old: list[Any], new: list[Any]) -> Iterator[ChangeRule]:
    """Every request holds the examples, and a model copies their form whatever it is asked."""
    if old == new:
        return
    before, after = Counter(map(digest, old)), Counter(map(digest, new))
    added, removed = (after - before).total(), (before - after).total()
    edited = min(added, removed)
    numbers = {"edited": edited, "added": added - edited, "removed": removed - edited}
    summary = ", ".join(f"{number:,} {how}" for how, number in numbers.items() if number) or "reordered"
    kind: ChangeKind = "added" if not old else "removed" if not new else "modified"
    severity: Severity = "medium" if added or removed else "low"
    probe = everywhere(severity, f"the few-shot examples changed: {summary}")
    yield rule("examples", None, kind, summary, severity, probe)


def workflow_rules(old: Any, new: Any) -> Iterator[ChangeRule]:
    if old != new:
        keys = _differing(old, new) if type(old) is type(new) is dict else []
        summary = f"changed: {', '.join(keys)}" if keys else "changed"
        yield rule(
            "workflow", None, "modified", summary, "medium", everywhere("medium", "the workflow changed")
        )


def part_rules(
    component: Literal["skill", "subagent"], old: dict[str, Part], new: dict[str, Part]
) -> Iterator[ChangeRule]:
    """A removed skill or subagent is high for the traces that used it, and a changed one medium."""
    uses = Activity.skill_uses if component == "skill" else Activity.subagent_uses
    added = {name: part for name, part in new.items() if name not in old}
    for name, part in old.items():
        if name not in new:
            alike = {n: float((p.content, p.tools) == (part.content, part.tools)) for n, p in added.items()}
            if not (part.content or part.tools):  # Bare names are all alike, so the name must decide.
                alike = dict.fromkeys(alike, 0.55)
            probe = _used(uses, name, "high", f"used the removed {component} {name}")
            yield rule(
                component, name, "removed", "removed", "high", probe, renamed_to=likely_rename(name, alike)
            )
        elif part != new[name]:
            keys = ", ".join(_differing(part.to_mapping(), new[name].to_mapping()))
            probe = _used(uses, name, "medium", f"used the changed {component} {name}")
            yield rule(component, name, "modified", f"changed: {keys}", "medium", probe)
    yield from (rule(component, name, "added", "added", "low") for name in added)


def _used(
    uses: Callable[[Activity, str], Iterable[int | None]], name: str, severity: Severity, reason: str
) -> Probe:
    return lambda activity: [Hit(severity, reason, index) for index in uses(activity, name)]


def output_rules(old: Schema | None, candidate: Manifest) -> Iterator[ChangeRule]:
    """Validate recorded answers against a new output schema. `old` is `None` where it is unknown."""
    new = candidate.output_schema or {}
    if (old or {}) == new:
        return
    if not new:
        probe = everywhere("medium", "the output schema was removed")
        yield rule("output_schema", None, "removed", "removed", "medium", probe)
        return
    checker, before = Checker(new, "The output schema"), old_checker(old)
    found = [] if old is None else differences(old, new)
    dropped = [difference for difference in found if difference.kind == "removed"]
    # Without a baseline, prose may be the answer of a subagent or a step that the schema does not govern.
    allows_prose = old is None and bool(candidate.subagents or candidate.workflow)

    def validate(activity: Activity) -> Iterator[Hit]:
        for index, text in activity.answers:
            if allows_prose and not text.lstrip().startswith(("{", "[", "```")):
                continue
            if places := checker.text_refusals(text, unlike=before):
                yield from (Hit("high", f"the output schema refuses {place}", index) for place in places)
            elif dropped:
                yield Hit("medium", "the output schema lost a field", index)
            elif old is not None:
                yield Hit("low", "the output schema changed", index)

    if old is None:
        yield rule("output_schema", None, "unserved", "recorded answers that it refuses", "high", validate)
    else:
        summary = summarize([difference.text for difference in found])
        yield rule("output_schema", None, "modified", summary, worst_of(d.worst for d in found), validate)
