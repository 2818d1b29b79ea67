"""Serving a whole conversation's tool calls, so that a read agrees with the writes before it."""

from collections.abc import Iterator, Mapping
from typing import Any

from whatifd.config.target import ToolConfig, is_repeatable
from whatifd.contract import ToolSpan
from whatifd.replay.case import MadeCall, SoFar
from whatifd.replay.recorded import Answer, Parameters, RecordedTools
from whatifd.traces.arguments import canonical


class OrderedTools(RecordedTools):
    """Of equal recorded calls, a call gets the one that came after the writes that the replay has made.

    A write is a call of a tool that is not `repeatable`. A read has no recorded result if a write that names
    all of its arguments came before it in only one of the recording and the replay.
    """

    def __init__(
        self,
        so_far: SoFar,
        settings: Mapping[str, ToolConfig],
        definitions: list[dict[str, Any]],
        *,
        loose: bool = False,
    ) -> None:
        super().__init__(list(so_far.recording), settings, definitions, loose=loose)
        self.made = list(so_far.calls)
        self._served.update(call.place for call in self.made if call.place is not None)

    def serve(self, name: str, args: Any, parameters: Parameters | None = None) -> Answer:
        answer = super().serve(name, args, parameters)
        if answer.place is None:
            self.note(name, args, parameters)
        else:
            self.made.append(MadeCall(ToolSpan(name, args, error=answer.error), answer.place))
        return answer

    def note(self, name: str, args: Any, parameters: Parameters | None = None) -> None:
        """A call that the agent runs for itself still takes the place of its like in the recording."""
        place = next((i for i in self._matches(name, args, parameters) if i not in self._served), None)
        if not is_repeatable(name, self._settings):
            self._served.update([] if place is None else [place])
            self.made.append(MadeCall(ToolSpan(name, args), place))

    def _recorded(self, name: str, args: Any, parameters: Parameters | None) -> Answer | None:
        matches = self._matches(name, args, parameters)
        if not is_repeatable(name, self._settings):
            return self._next_of(matches)
        values = set(_values(canonical(args)))
        apart = {index: list(self._writes_apart(index)) for index in matches}
        fitting = {
            index: len(writes)
            for index, writes in apart.items()
            if not any(values <= set(_values(canonical(write.args))) for write in writes)
        }
        return self._next_of([index for index, count in fitting.items() if count == min(fitting.values())])

    def _writes_apart(self, index: int) -> Iterator[ToolSpan]:
        """The writes that came before that recorded call, or have been made by now, but not both."""
        calls = [call for i, call in enumerate(self._calls) if (i < index) != (i in self._served)]
        calls += [call.span for call in self.made if call.place is None]
        return (call for call in calls if not (call.error or is_repeatable(call.name, self._settings)))


def _values(args: Any) -> Iterator[str]:
    if isinstance(args, dict | list):
        for value in args.values() if isinstance(args, dict) else args:
            yield from _values(value)
    elif args not in (None, ""):
        yield str(args)
