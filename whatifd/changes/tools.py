"""The edits to the tool definitions: one for each tool."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from whatifd.changes.records import Edit, place_of
from whatifd.changes.spans import shortened
from whatifd.replay.case import Case
from whatifd.replay.variant import Edits, ToolDefinitions, Variant

_PROVIDERS, _ALL = "the provider's own tools", "the tool definitions"


class ToolsChange:
    """`source` is the text of `file`, which holds the new definitions.

    `has_own` says that the agent has tools of its own where a trace records none.
    """

    def __init__(
        self, variant: Variant, cases: Sequence[Case], file: str | None, source: str, *, has_own: bool
    ) -> None:
        self._original, self._file, self._source = variant.original, file, source
        self.edits: dict[str, Edit] = {}
        if variant.edits.tools is None:
            return
        if has_own and not any(map(self._original.tools, cases)):
            self.edits[_ALL] = Edit(kind="tool", action="changed", place=file or _ALL, file=file)
            return
        new, control = _by_name(variant.edits.tools), replace(variant, edits=Edits())
        for case in cases:
            old = _by_name(self._original.tools(case))
            for name in new | old:
                if name not in self.edits and old.get(name) != new.get(name):
                    self.edits[name] = self._edit(name, old.get(name), new.get(name))
        if any(control.provider_tools(case) != variant.provider_tools(case) for case in cases):
            self.edits[_PROVIDERS] = Edit(kind="tool", action="changed", place=_PROVIDERS, file=file)

    def without(self, edits: Edits, dropped: Collection[str], case: Case) -> Edits:
        if not dropped:
            return edits
        if len(dropped) == len(self.edits):
            return replace(edits, tools=None, provider_tools=None)
        old, new = _by_name(self._original.tools(case)), _by_name(edits.tools or [])
        mixed = (old.get(name) if name in dropped else new.get(name) for name in new | old)
        provider_tools = None if _PROVIDERS in dropped else edits.provider_tools
        return replace(edits, tools=list(filter(None, mixed)), provider_tools=provider_tools)

    def _edit(self, name: str, old: dict[str, Any] | None, new: dict[str, Any] | None) -> Edit:
        found = re.search(rf"name[\"']?\s*:\s*[\"']?{re.escape(name)}(?![\w.-])", self._source)
        line = self._source.count("\n", 0, found.start()) + 1 if found else None
        return Edit(
            kind="tool",
            action="changed" if old and new else "added" if new else "removed",
            place=f"{place_of(self._file, line)}, tool {name}" if self._file else f"tool {name}",
            file=self._file,
            line=line,
            name=name,
            text=_shown(new or old),
            old_text=_shown(old) if new else None,
        )


def _by_name(tools: ToolDefinitions) -> dict[str, dict[str, Any]]:
    return {tool["function"]["name"]: tool for tool in tools}


def _shown(tool: dict[str, Any] | None) -> str | None:
    return shortened(json.dumps(tool["function"], ensure_ascii=False, default=str)) if tool else None
