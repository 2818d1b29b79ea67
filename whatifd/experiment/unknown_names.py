"""Keeping tool names and error codes that a model or an agent made up out of reports.

Such a name may be trace content, unless a definition, a recording, the config or the agent's code has it.
"""

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from whatifd.base.faults import Fault
from whatifd.base.source_files import CODE
from whatifd.config import Config
from whatifd.experiment.results import Pair
from whatifd.replay.case import Replay, traces_of
from whatifd.store.project import MAX_FILES, files_under
from whatifd.traces.messages import tool_calls_of

_WORD = re.compile(r"\w+(?:[-./:]\w+)*")
_USUAL_CODE = re.compile(
    "|".join([r"replay_error|[A-Z][A-Za-z]*(Error|Exception)|[45]\d\d", *errno.errorcode.values()])
)


class UnknownNames:
    """Numbers each such name, the same in both arms. A failure's `detail` keeps the name itself."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._hidden = 0

    def hide(self, config: Config, results: Sequence[Pair]) -> None:
        """Rename them in the results' replays."""
        attempts = [attempt for result in results for _, attempt in result.attempts(with_rechecks=True)]
        replays = [attempt.replay for attempt in attempts if attempt.replay]
        found = dict(pair for replay in replays for pair in _names(config.target.kind, replay))
        if new := found.keys() - self._shown.keys():
            unknown = _not_in_code(config.folders, new - {*config.target.tools, *_recorded(results)})
            for name in sorted(new):
                self._hidden += name in unknown
                shown = f"(unknown {found[name]} {self._hidden})" if name in unknown else name
                self._shown[name] = self._shown[shown] = shown
        for attempt in attempts if self._hidden else ():
            if replay := attempt.replay:
                tool_use = {self._shown[name]: counts for name, counts in replay.tool_use.items()}
                relayed = [self._shown[name] for name in replay.relayed_tools]
                fault = self._renamed(replay.fault)
                attempt.replay = replace(replay, tool_use=tool_use, relayed_tools=relayed, fault=fault)

    def _renamed(self, fault: Fault | None) -> Fault | None:
        if not fault or (shown := self._shown.get(fault.summary, fault.summary)) == fault.summary:
            return fault
        return replace(fault, summary=shown, detail=f"{fault.summary}: {fault.detail}")


def _names(kind: str, replay: Replay) -> Iterator[tuple[str, str]]:
    yield from ((name, "tool") for name in (*replay.tool_use, *replay.relayed_tools))
    if not (fault := replay.fault) or not fault.summary:
        return
    if fault.code == "tool_cache_miss":
        yield fault.summary, "tool"
    # Only the exec protocol lets a runner name its error. Any other summary is whatifd's own wording.
    elif kind == "exec" and fault.code == "runner_exception" and not _USUAL_CODE.fullmatch(fault.summary):
        yield fault.summary, "code"


def _recorded(results: Sequence[Pair]) -> Iterator[str]:
    for trace in traces_of(result.case for result in results):
        yield from (tool["function"]["name"] for tool in trace.tools if "function" in tool)
        yield from (call.name for call in tool_calls_of(trace.conversation))


def _not_in_code(folders: Sequence[Path], names: set[str]) -> set[str]:
    """Those of the names that no source file in the folders has as a word."""
    files = (path for folder in folders for path in files_under(folder))
    for path in islice(files, MAX_FILES):
        if not names:
            break
        if CODE.fullmatch(path.suffix):
            with suppress(OSError):
                words = _WORD.findall(path.read_text(encoding="utf-8", errors="replace"))
                names = names.difference(words)
    return names
