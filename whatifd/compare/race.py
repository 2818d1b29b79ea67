"""Deciding which candidate to spend on next, and which is the choice.

The race never decides that one passes. That is each candidate's own verdict, in which all of them share the
chance of a wrong Ship, so no order of spending can break the promise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Generic, Protocol, TypeVar

from whatifd.compare.ranking import Scores, is_falling, lead
from whatifd.config.root import Goal
from whatifd.experiment.use import Figures, Use, mean_cost
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.records import VerdictState

PILOTS = (2, 5, 10, 15, 20)
"""The steps to a first look. Every candidate takes the first, to show its cost and that it can run."""
_ENOUGH_TO_RANK = 10
_NEAR = 1.3


class Entrant(Protocol):
    """A candidate in the race.

    Attributes:
        verdict: `None` until it is settled.
        piloted: The size of its last pilot.
        has_looked: It has had its first look.
        is_harmed: Its sample shows harm, so that settling it costs no more traces.
        use, today: The candidate's and the control's.
    """

    verdict: VerdictState | None
    piloted: int
    has_looked: bool
    outcomes: Sequence[Outcome]
    use: Use
    today: Use
    scores: Scores
    is_harmed: bool

    async def pilot(self, traces: int) -> None: ...

    async def look(self) -> bool:
        """Run what its own verdict asks for next, if anything."""

    async def grow(self) -> bool:
        """Run more traces than its verdict needs, if there are any."""

    async def settle(self) -> None: ...


_E = TypeVar("_E", bound=Entrant)


@dataclass(frozen=True)
class Race(Generic[_E]):
    """`can_spare` says whether the budget has room to tell good candidates apart."""

    entrants: Sequence[_E]
    goal: Goal
    policy: DecisionPolicy
    can_spare: Callable[[], bool] = lambda: True

    async def run(self) -> _E | None:
        for entrant in self.entrants:
            if entrant.verdict is None:
                await entrant.pilot(PILOTS[0])
        return await self._choose()

    async def settle_all(self) -> _E | None:
        for entrant in self.entrants:
            await entrant.settle()
        return await self._choose()

    @property
    def today(self) -> Use:
        """The control's use on every trace that it has run."""
        uses = [entrant.today for entrant in self.entrants]
        costs = {key: usd for use in uses for key, usd in (use.costs or {}).items()}
        return Use(
            costs=costs if all(use.costs is not None for use in uses) else None,
            seconds={key: seconds for use in uses for key, seconds in use.seconds.items()},
        )

    def figure(self, entrant: _E) -> float:
        """What `cheapest` or `fastest` goes by. With no finished replay it is 0, so that we learn why."""
        if self.goal == "fastest":
            return median(entrant.use.seconds.values() or [0])
        return mean_cost(entrant.use.costs, self.today.costs) or 0

    def is_set_aside(self, entrant: _E) -> bool:
        """One that seems to do harm waits, and gets its turn only if no other passes."""
        return entrant.verdict is None and is_falling(entrant.outcomes, self.policy.max_mean_drop)

    def ties(self, choice: _E) -> list[_E]:
        """The candidates that were not ruled out, and that the choice does not clearly beat."""
        rivals = [each for each in self._contenders if each is not choice]
        level = (1 - self.policy.confidence) / max(len(self.entrants) - 1, 1)
        leads = (lead(choice.scores, rival.scores) for rival in rivals)
        return [r for r, ahead in zip(rivals, leads, strict=True) if not (ahead and ahead.above(0, level))]

    @property
    def _contenders(self) -> list[_E]:
        return [
            entrant
            for entrant in self.entrants
            if entrant.verdict in (None, "ship")
            and (self.goal != "cheapest" or entrant.use.costs is not None)
        ]

    async def _choose(self) -> _E | None:
        step = self._step_to_best if self.goal == "best" else self._step_to_least
        while contenders := self._contenders:
            if harmed := next((each for each in contenders if each.is_harmed and not each.verdict), None):
                await harmed.settle()
            elif choice := await step(contenders):
                return choice
        return None

    async def _step_to_least(self, contenders: list[_E]) -> _E | None:
        hopeful = [each for each in contenders if not self.is_set_aside(each)]
        leader = min(hopeful or contenders, key=self.figure)
        if leader.verdict is None:
            await _advance(leader)
        elif rival := next((each for each in hopeful if self._may_undercut(each, leader)), None):
            await _advance(rival)
        else:
            return leader
        return None

    def _may_undercut(self, rival: _E, leader: _E) -> bool:
        """Whether it has run too little to be ranked, and came near the leader on some trace."""
        if rival.has_looked or rival.piloted >= _ENOUGH_TO_RANK:
            return False
        theirs, ours = self._figures(rival), self._figures(leader)
        margin = _NEAR if rival.piloted == PILOTS[0] else 1
        return any(theirs[key] < margin * ours[key] for key in theirs.keys() & ours.keys())

    def _figures(self, entrant: _E) -> Figures:
        return entrant.use.seconds if self.goal == "fastest" else entrant.use.costs or {}

    async def _step_to_best(self, contenders: list[_E]) -> _E | None:
        if unseen := next((entrant for entrant in contenders if not entrant.has_looked), None):
            await unseen.look()
            return None
        leader = contenders[0]
        for rival in contenders[1:]:
            if (ahead := lead(rival.scores, leader.scores)) and ahead.mean > 0:
                leader = rival
        if leader.verdict == "ship":
            return leader
        close = [rival for rival in contenders if rival is not leader and self._may_beat(rival, leader)]
        behind = [rival for rival in close if len(rival.scores) < len(leader.scores)]
        for entrant in [*behind, leader] if close and self.can_spare() else ():
            if await entrant.grow():
                return None
        if not await leader.look():
            await leader.settle()
        return None

    def _may_beat(self, rival: _E, leader: _E) -> bool:
        """By enough to matter."""
        ahead = lead(rival.scores, leader.scores)
        return not (ahead and ahead.below(self.policy.practical_delta_epsilon, 1 - self.policy.confidence))


async def _advance(entrant: Entrant) -> None:
    size = next((size for size in PILOTS if size > entrant.piloted), None)
    if size and not entrant.has_looked:
        await entrant.pilot(size)
    elif not await entrant.look():
        await entrant.settle()
