"""How the fence learns of connections: from pauses where this system allows, and otherwise from polls."""

import time
from collections.abc import Collection

from whatifd.replay.workers.fence import seccomp
from whatifd.replay.workers.fence.pausing import Pauses
from whatifd.replay.workers.fence.polling import Polls
from whatifd.replay.workers.fence.rules import Fence

_POLL_S = 0.1


class Watch:
    """`listeners` has the descriptor of `seccomp.pause_connects`, if there is one."""

    def __init__(self, fence: Fence, listeners: list[int], argv: list[str]) -> None:
        self.listeners, self._pauses, self._polls = listeners, Pauses(fence), Polls(fence)
        self._next_poll = 0.0
        if not listeners:
            fence.stop_container_clients(" ".join(argv).split())

    def wait_s(self) -> float | None:
        """The longest that the next `check` can wait, if no listener is ready sooner."""
        is_polled = not self.listeners or self._pauses.has_missed
        return max(0, self._next_poll - time.monotonic()) if is_polled else None

    def check(self, ready: Collection[int]) -> None:
        for listener in set(self.listeners).intersection(ready):
            seccomp.answer(listener, self._pauses.error_for)
        if self.wait_s() == 0:
            self._polls.poll()
            self._next_poll = time.monotonic() + _POLL_S
