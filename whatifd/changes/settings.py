"""The edits that are one value each: the model, and each override."""

from collections.abc import Collection
from dataclasses import replace

from whatifd.changes.records import Edit
from whatifd.changes.spans import shortened
from whatifd.replay.case import Case
from whatifd.replay.variant import Edits
from whatifd.traces.messages import as_text


class SettingsChange:
    def __init__(self, edits: Edits) -> None:
        self.edits: dict[str, Edit] = {}
        if model := edits.model:
            self.edits["model"] = Edit(
                kind="model", action="changed", place="change.model", name=model, text=model
            )
        for name, value in edits.overrides.items():
            self.edits[f"overrides.{name}"] = Edit(
                kind="setting",
                action="removed" if value is None else "changed",
                place=f"change.overrides.{name}",
                name=name,
                text=None if value is None else shortened(as_text(value)),
            )

    def without(self, edits: Edits, dropped: Collection[str], case: Case) -> Edits:
        kept = {name: value for name, value in edits.overrides.items() if f"overrides.{name}" not in dropped}
        return replace(edits, model=None if "model" in dropped else edits.model, overrides=kept)
