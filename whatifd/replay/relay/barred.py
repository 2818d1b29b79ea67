"""Telling an agent's Python and Node processes which tools they must not run."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from whatifd.errors import RunStoppedError
from whatifd.replay.workers.startup.barring import BARRED_VARIABLE, bare


@dataclass(frozen=True, kw_only=True)
class Bypass:
    """Which requests must not be sent past the relay, by the tools that they offer.

    Attributes:
        recorded: A request that offers one of these.
        any_tool: Also one that offers none of the `free` tools, unless it forces a tool for its output.
    """

    recorded: Collection[str]
    any_tool: bool
    free: Collection[str]
    stop: RunStoppedError


class BarredTools:
    """A function is taken for a tool if it has the tool's name and takes one of its parameters."""

    def __init__(self, file: Path) -> None:
        self.environment = {BARRED_VARIABLE: str(file)}
        self._file, self._written = file, ""

    def bar(
        self, tools: Mapping[str, tuple[Collection[str] | None, RunStoppedError]], bypass: Bypass | None
    ) -> None:
        """Each tool has its parameters, or `None` if they have no names, and the reason to give.

        `bypass` is `None` for a runner that may look tools up. Its functions are stopped only if they act
        before a lookup.
        """
        rules = {
            "may_look_up": bypass is None,
            "tools": {
                bare(name): {"parameters": None if names is None else _bare(names), "stop": _reason(stop)}
                for name, (names, stop) in tools.items()
            },
            "bypass": bypass
            and {
                "recorded": _bare(bypass.recorded),
                "any": bypass.any_tool,
                "free": _bare(bypass.free),
                "stop": _reason(bypass.stop),
            },
        }
        if (text := json.dumps(rules)) != self._written:
            draft = self._file.with_suffix(".draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(self._file)
            self._written = text

    def close(self) -> None:
        self._file.unlink(missing_ok=True)


def _bare(names: Collection[str]) -> list[str]:
    return sorted(map(bare, names))


def _reason(stop: RunStoppedError) -> list[str]:
    return [stop.code, stop.cause, stop.fix]
