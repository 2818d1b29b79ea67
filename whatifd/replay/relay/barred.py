"""Telling an agent's Python processes which tools they must not enter."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from whatifd.errors import RunStoppedError
from whatifd.replay.workers.startup.marks import BARRED_VARIABLE, bare


class BarredTools:
    """A function is taken for a tool if it has the tool's name and one of its parameters."""

    def __init__(self, file: Path) -> None:
        self.environment = {BARRED_VARIABLE: str(file)}
        self._file, self._written = file, "{}"

    def bar(self, tools: Mapping[str, tuple[Collection[str], RunStoppedError]]) -> None:
        """Each tool has its parameters, and the reason to give."""
        text = json.dumps(
            {
                bare(name): [sorted(map(bare, parameters)), stop.code, stop.cause, stop.fix]
                for name, (parameters, stop) in tools.items()
            }
        )
        if text != self._written:
            draft = self._file.with_suffix(".draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(self._file)
            self._written = text

    def close(self) -> None:
        self._file.unlink(missing_ok=True)
