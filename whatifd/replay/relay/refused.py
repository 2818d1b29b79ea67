"""The model calls of one replay that were turned down.

An agent may catch the error, and answer all the same.
"""

from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.models.http import host_of
from whatifd.models.refusals import fault_of_refusal
from whatifd.models.wire import WireReply, WireRequest

# A key, a model or an address is wrong, so a fallback is not what production would have done.
_OF_THE_SETUP = (401, 403, 404)


class Refusals:
    """Two arms that both apologise would score alike, whatever the change."""

    def __init__(self) -> None:
        self._last_status: int | None = None
        self._of_the_setup: Fault | None = None
        self._by_prompt: dict[str, Fault] = {}

    def note(self, request: WireRequest, reply: WireReply, prompt: str) -> None:
        """A call with the same system `prompt` makes up for one that was refused, as after a retry."""
        self._last_status = None if reply.status == 200 else reply.status
        self._by_prompt.pop(prompt, None)
        if reply.status == 200:
            return
        fault = fault_of_refusal(reply.status, reply.text)
        if fault.code != "model_error":  # Production meets content filters and long inputs too.
            return
        summary = f"{host_of(request.url)} refused a model call (HTTP {reply.status})"
        self._by_prompt[prompt] = fault = replace(fault, summary=summary)
        if reply.status in _OF_THE_SETUP:
            self._of_the_setup = fault

    def behind(self, own: Fault | None) -> Fault | None:
        """The replay's fault, given the one that the agent reported."""
        if own:
            return replace(own, status=own.status or self._last_status)
        return self._of_the_setup or next(iter(self._by_prompt.values()), None)
