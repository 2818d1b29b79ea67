"""Finding out, with one replay alone, whether an agent keeps its tools to the recording."""

import asyncio
from collections import Counter
from collections.abc import Collection

from whatifd.errors import RunStoppedError

REACHES_RELAY = "(reaches the relay)"
OFFERS_TOOLS = "(offers tools)"
STAYS_WITHIN = "(stays within the relay)"
_LOOKS_UP = "(looks up "
_MOST_DOUBTS = 3


def left_to_the_model(tool: str) -> str:
    """The claim that the agent's own code does not call this tool."""
    return f"(leaves {tool} to the model)"


def looks_up(tool: str, lookups: str) -> str:
    """The claim that an `exec:` runner with that code for lookups takes this tool from the recording."""
    return f"{_LOOKS_UP}{tool} by {lookups})"


class Trials:
    """What a session's replays have proved: of each variant, that it looks up a tool or reaches the relay."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.proved: set[tuple[str, str]] = set()
        self.doubts = Counter[tuple[str, str]]()
        self.stop: RunStoppedError | None = None


class Trial:
    """One replay's part in them. It has the turn from `begin` until all that it began is settled."""

    def __init__(self, trials: Trials, variant: str) -> None:
        self._trials, self._variant = trials, variant
        self._open: set[str] = set()
        self._asking = asyncio.Lock()

    async def begin(self, claims: Collection[str]) -> list[str]:
        """Wait for the turn, and give those of the claims that this replay is to prove."""
        trials = self._trials
        async with self._asking:
            if self._unproved(claims) and not self._open:
                await trials.turn.acquire()
                if trials.stop or not self._unproved(claims):
                    trials.turn.release()
            if trials.stop:
                raise trials.stop
            self._open.update(unproved := self._unproved(claims))
            return unproved

    def settle(self, claims: Collection[str], *, proved: bool) -> None:
        self._trials.proved.update(map(self._key, claims if proved else ()))
        if self._open and self._open <= set(claims):
            self._trials.turn.release()
        self._open.difference_update(claims)

    def doubt(self, claims: Collection[str]) -> bool:
        """Note a replay that showed nothing either way. True once there have been too many."""
        self._trials.doubts.update(keys := list(map(self._doubt_key, claims)))
        return any(self._trials.doubts[key] >= _MOST_DOUBTS for key in keys)

    def end(self, stop: RunStoppedError | None) -> None:
        self._trials.stop = self._trials.stop or stop
        self.settle(list(self._open), proved=False)

    def _unproved(self, claims: Collection[str]) -> list[str]:
        return [claim for claim in claims if self._key(claim) not in self._trials.proved]

    def _key(self, claim: str) -> tuple[str, str]:
        # A candidate that has lost its tools is to be judged, not stopped.
        return "" if claim == OFFERS_TOOLS or claim.startswith(_LOOKS_UP) else self._variant, claim

    def _doubt_key(self, claim: str) -> tuple[str, str]:
        """Both arms may do without a tool on one trace, which is one doubt and not two."""
        return (self._variant, claim) if claim.startswith(_LOOKS_UP) else self._key(claim)
