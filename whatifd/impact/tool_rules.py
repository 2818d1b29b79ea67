"""What a change to the tools does to recorded calls."""

from collections.abc import Collection, Iterator
from functools import cache, cached_property

from whatifd.errors import ConfigError
from whatifd.impact.activity import Activity, Call
from whatifd.impact.manifest import Manifest, Schema, Tool
from whatifd.impact.prompt_sections import rewritten, shared_words
from whatifd.impact.records import Severity
from whatifd.impact.rule import ChangeRule, Hit, Probe, likely_rename, rule, worst_of
from whatifd.impact.schema_diff import Difference, differences, is_left_out, spell, values_at
from whatifd.impact.schemas import Checker

_SHOWN = 6


def tool_rules(old: dict[str, Tool], new: dict[str, Tool], *, threshold: float) -> Iterator[ChangeRule]:
    """A rule for each tool that was removed, changed or added."""
    added = {name: tool for name, tool in new.items() if name not in old}
    for name, tool in old.items():
        if name not in new:
            yield _removed(tool, likely_rename(name, {n: _likeness(tool, t) for n, t in added.items()}))
        elif tool != new[name]:
            yield _ToolEdit(tool, new[name], threshold).rule()
    for name, tool in added.items():
        argument_checker(tool)
        yield rule("tool", name, "added", "added", "low")


def moved_rules(old: Manifest, new: Manifest) -> Iterator[ChangeRule]:
    """The tools that the agent has lost, though a skill or a subagent has them."""
    for name in old.tools or ():
        if name not in (new.tools or ()) and name in new.callable_tools:
            probe = _called(name, "medium", f"called {name}, which only a skill or a subagent has now")
            yield rule("tool", name, "modified", "moved to a skill or a subagent", "medium", probe)


def unserved_rule(candidate: Manifest, *, skip: Collection[str] = ()) -> ChangeRule:
    """Finds the calls that the candidate cannot serve, where no baseline says what was allowed before."""
    tools = candidate.callable_tools
    checker = cache(lambda name: argument_checker(tools[name]))

    def probe(activity: Activity) -> Iterator[Hit]:
        for name, calls in activity.calls.items():
            if name in skip or candidate.serves_unlisted(name):
                continue
            for call in calls:
                if name not in tools:
                    reasons = [f"called {name}, which the manifest does not have"]
                else:  # Arguments that are not JSON were refused by any schema.
                    places = [] if isinstance(call.arguments, str) else checker(name).refusals(call.arguments)
                    reasons = [f"{name}: the schema refuses {place}" for place in places]
                if reasons and not activity.result(call).error:
                    yield from (Hit("high", reason, call.index) for reason in reasons)

    return rule("tool", None, "unserved", "recorded calls that the manifest cannot serve", "high", probe)


def argument_checker(tool: Tool) -> Checker:
    return Checker(tool.parameters, f"The argument schema of {tool.name}")


def old_checker(schema: Schema | None) -> Checker | None:
    """A baseline's schema that is broken excuses nothing, and must not stop the change that mends it."""
    try:
        return None if schema is None else Checker(schema, "The baseline's schema")
    except ConfigError:
        return None


def summarize(texts: list[str]) -> str:
    return "; ".join(texts[:_SHOWN]) + (f"; and {len(texts) - _SHOWN} more" if len(texts) > _SHOWN else "")


def _likeness(old: Tool, new: Tool) -> float:
    alike = [shared_words(old.description, new.description)] if old.description or new.description else []
    names = [" ".join(tool.parameters.get("properties") or ()) for tool in (old, new)]
    alike += [shared_words(*names)] if any(names) else []
    return sum(alike) / len(alike) if alike else 0.5


def _removed(tool: Tool, renamed_to: str | None) -> ChangeRule:
    reason = f"called the removed tool {tool.name}" + (
        f" (probably renamed to {renamed_to})" if renamed_to else ""
    )
    probe = _called(tool.name, "high", reason)
    return rule("tool", tool.name, "removed", "removed", "high", probe, renamed_to=renamed_to)


def _called(name: str, severity: Severity, reason: str) -> Probe:
    return lambda activity: [Hit(severity, reason, call.index) for call in activity.calls.get(name, ())]


class _ToolEdit:
    """A tool that both manifests have, with differences."""

    def __init__(self, old: Tool, new: Tool, threshold: float) -> None:
        self.old, self.new, self.name = old, new, new.name
        self.arguments = differences(old.parameters, new.parameters)
        self.checker = argument_checker(new) if self.arguments else None
        self.returns = None
        if new.returns is not None and new.returns != old.returns:
            self.returns = Checker(new.returns, f"The return schema of {self.name}")
        # What touches every call, whatever its arguments.
        self.general: list[tuple[Severity, str]] = []
        if old.description != new.description:
            words, total = rewritten(old.description, new.description)
            share = words / max(total, 1)
            self.general.append(
                ("medium" if share > threshold else "low", f"description {share:.0%} rewritten")
            )
        if old.settings != new.settings:
            self.general.append(("medium", "settings changed"))
        if old.returns != new.returns:
            self.general.append(("low", "return schema changed"))

    def rule(self) -> ChangeRule:
        texts = [d.text + self._rename_hint(d) for d in self.arguments] + [text for _, text in self.general]
        worst = [d.worst for d in self.arguments] + [severity for severity, _ in self.general]
        worst += ["medium"] if self.returns else []
        return rule("tool", self.name, "modified", summarize(texts), worst_of(worst), self.probe)

    def probe(self, activity: Activity) -> Iterator[Hit]:
        for call in activity.calls.get(self.name, ()):
            found = [*self._argument_effects(call), *self._result_effects(activity, call), *self.general]
            for severity, text in found or [("low", "the schema changed, and still accepts the call")]:
                yield Hit(severity, f"{self.name}: {text}", call.index)

    @cached_property
    def _old_arguments(self) -> Checker | None:
        return old_checker(self.old.parameters)

    @cached_property
    def _old_returns(self) -> Checker | None:
        return old_checker(self.old.returns)

    def _argument_effects(self, call: Call) -> Iterator[tuple[Severity, str]]:
        if self.checker and self.checker.refusals(call.arguments):
            places = self.checker.refusals(call.arguments, unlike=self._old_arguments)
            yield from (("high", f"the new schema refuses {place}") for place in places)
            if not places:
                yield "low", "the old schema refused the call as well"
        for difference in self.arguments:
            path = difference.path
            if difference.kind == "removed" and values_at(call.arguments, path):
                yield "medium", f"passed the removed parameter {spell(path)}"
            elif difference.kind == "default" and is_left_out(call.arguments, path):
                yield "medium", f"left out {spell(path)}, whose default changed"

    def _result_effects(self, activity: Activity, call: Call) -> Iterator[tuple[Severity, str]]:
        if self.returns and (span := activity.result(call)).output is not None and not span.error:
            places = self.returns.text_refusals(span.output, unlike=self._old_returns)
            yield from (("medium", f"the new return schema refuses {place}") for place in places)

    def _rename_hint(self, difference: Difference) -> str:
        """Where one parameter went and one came beside it."""
        siblings = [d for d in self.arguments if d.path[:-1] == difference.path[:-1]]
        added, removed = ([d for d in siblings if d.kind == kind] for kind in ("added", "removed"))
        is_swap = removed == [difference] and len(added) == 1
        return f" (perhaps renamed to {spell(added[0].path)})" if is_swap else ""
