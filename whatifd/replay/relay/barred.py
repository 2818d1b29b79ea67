"""Telling an agent's processes which tools they must not run."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from whatifd.errors import RunStoppedError
from whatifd.replay.relay.steering import OUTPUT_NAMES
from whatifd.replay.workers.fence.reasons import TOOL, early_file
from whatifd.replay.workers.startup.barring import bare
from whatifd.replay.workers.startup.sitecustomize import BARRED_VARIABLE


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What one variant's processes go by.

    Attributes:
        tools: Those that must not run, each with its parameters, or `None` if they have no names.
        free: Those that may be entered. With `rest_are_free`, so may any that is not among `tools`.
        offered: Those that came through the relay.
        wraps: The agent has marked some tool `@replayable`.
        stop: The reason to give at a tool's function.
        bypass: The reason to give at a model call that offers tools and does not go to the relay. `None` for
            a runner that may look tools up, whose functions are stopped only if they act before a lookup.
        fenced_for: The one of `tools` that the fence names in a reason. `None` takes the fence down.
    """

    tools: Mapping[str, Collection[str] | None]
    free: Collection[str]
    rest_are_free: bool
    recorded: Collection[str]
    offered: Collection[str]
    wraps: bool
    stop: RunStoppedError
    bypass: RunStoppedError | None
    fenced_for: str | None


class BarredTools:
    """A function is taken for a tool if it has the tool's name and takes one of its parameters."""

    def __init__(self, file: Path) -> None:
        self.environment = {BARRED_VARIABLE: str(file)}
        self._file, self._written = file, ""

    def bar(self, rules: Rules) -> None:
        """Raises `RunStoppedError` if a program that is to be fenced in has made a connection already."""
        if rules.fenced_for and (early := early_file(self._file)).exists():
            cause, fix = json.loads(early.read_bytes())
            raise RunStoppedError("relay_bypassed", cause.replace(TOOL, rules.fenced_for), fix)
        stop, bypass = rules.stop, rules.bypass
        written = {
            "may_look_up": bypass is None,
            "tools": {
                bare(name): {"name": name, "parameters": None if names is None else _bare(names)}
                for name, names in rules.tools.items()
            },
            "free": _bare(rules.free),
            "rest_are_free": rules.rest_are_free,
            "recorded": _bare(rules.recorded),
            "offered": _bare(rules.offered),
            "output_tools": OUTPUT_NAMES.pattern,
            "wraps": rules.wraps,
            "stop": [stop.code, f"{stop.cause} If <function> is not that tool, rename it.", stop.fix],
            "bypass": bypass and [bypass.code, bypass.cause, bypass.fix],
            "fenced_for": rules.fenced_for,
        }
        if (text := json.dumps(written)) != self._written:
            draft = self._file.with_suffix(".draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(self._file)
            self._written = text

    def close(self) -> None:
        self._file.unlink(missing_ok=True)
        early_file(self._file).unlink(missing_ok=True)


def _bare(names: Collection[str]) -> list[str]:
    return sorted(map(bare, names))
