"""The search: take a case that still shows the effect, find the edits that it needs, and take those out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from whatifd.explain.search.bisection import find_start
from whatifd.explain.search.confirmation import Test, confirm
from whatifd.explain.search.order import Order
from whatifd.explain.search.readings import Oracle, Reading, Readings, Subset, union

_SHOWS, _PROMISING, _GONE = 0.97, 0.55, 0.1
_AT_ONCE, _MOST_LOOKS, _TRIES = 4, 8, 2
_MOST_REPLAYS, _MORE_FOR_EACH_EDIT = 300, 4
_MOST_TOGETHER = 4
_STEADY, _OUT_OF = 9, 12
_SHARES_OF_LATER_EDITS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


@dataclass(frozen=True)
class Cause:
    """Edits that have the effect only together, each with its test, and the case that showed it."""

    tests: Sequence[Test]
    case: int

    @property
    def edits(self) -> Subset:
        return union(test.suspect for test in self.tests)


class Search:
    """Call `run` again with more cases to go on among the edits that are left.

    Args:
        paths: The edits, as for `Order`.
        independent: The edits that are likely to run in any company, such as a prompt's.
        noise: About how often a case shows the effect by chance.

    Attributes:
        dependents: Edits that were taken out because they do not run without a cause.
        by_chance: The cases in which even the whole change did not show the effect again.
        without_edits: Those that show it with none of the edits.
        unexplained: Those that may still show it with the edits that are left.
    """

    def __init__(
        self,
        oracle: Oracle,
        paths: Mapping[int, Sequence[object]],
        *,
        independent: Collection[int],
        noise: float,
        rng: Random,
    ) -> None:
        self.readings = Readings(oracle, noise=noise, most=_MOST_REPLAYS + _MORE_FOR_EACH_EDIT * len(paths))
        self._order, self._independent, self._rng = Order(paths, self.readings), frozenset(independent), rng
        self.causes: list[Cause] = []
        self.dependents: Subset = frozenset()
        self.by_chance: set[int] = set()
        self.without_edits: set[int] = set()
        self._open: dict[int, float] = {}
        self._stuck: list[int] = []
        self._tries = Counter[int]()
        self._refuted: set[tuple[Subset, int]] = set()

    @property
    def left(self) -> Subset:
        return self._order.edits

    @property
    def unexplained(self) -> list[int]:
        return [*self._open, *self._stuck]

    async def run(self, cases: Iterable[int]) -> None:
        """The likeliest cases come first."""
        self._open |= dict.fromkeys(cases, 0.5)
        while (case := await self._next_case()) is not None:
            self._tries[case] += 1
            if cause := await self._cause_in(case):
                self.causes.append(cause)
                self._order.units = [unit for unit in self._order.units if not unit <= cause.edits]
                # One cause often accounts for many cases.
                self._open = dict.fromkeys(self.unexplained, 0.3)
                self._stuck, self._tries[case] = [], 0
        if not self.left:
            self._open, self._stuck = {}, []

    async def is_steady(self, case: int) -> bool:
        """Whether it nearly always shows the effect on fresh replays. One with no score does not clear it."""
        absent, others, enough = 0, 0, _OUT_OF - _STEADY + 1
        while absent < enough and others < _STEADY:
            found = await self.readings.read([(self.left, case)] * min(enough - absent, _STEADY - others))
            absent += found.count(Reading.ABSENT)
            others += len(found) - found.count(Reading.ABSENT)
        return others >= _STEADY

    async def _next_case(self) -> int | None:
        """One that shows the effect with the edits that are left. Those that do not are closed."""
        while self._open and (left := self.left) and not self.readings.is_spent:
            chances = {case: self._chance(case) for case in self._open}
            for case, chance in chances.items():
                is_tired = self.readings.counts(left, case).total() >= _MOST_LOOKS
                if chance < (0.5 if is_tired else _GONE):
                    self._close(case)
                elif is_tired or chance > _SHOWS:
                    if self._tries[case] < _TRIES:
                        return case
                    if is_tired:
                        del self._open[case]
                        self._stuck.append(case)
            cases = sorted(self._open, key=lambda case: -chances[case])[:_AT_ONCE]
            if cases and chances[cases[0]] > _PROMISING:  # The others can wait until its cause is out.
                cases = cases[:1]
            found = await self.readings.read([(left, case) for case in cases])
            if Reading.BROKEN in found:
                self.dependents |= await self._order.drop_dependent(cases[found.index(Reading.BROKEN)])
        return None

    def _chance(self, case: int) -> float:
        counts, prior = self.readings.counts(self.left, case), self._open[case]
        times = counts[Reading.SHOWS], counts[Reading.ABSENT]
        shows = prior * self.readings.likelihood(within=times)
        return shows / (shows + (1 - prior) * self.readings.likelihood(without=times))

    def _close(self, case: int) -> None:
        del self._open[case]
        self.readings.note_noise(self.readings.counts(self.left, case))
        if not self.causes:
            self.by_chance.add(case)

    async def _cause_in(self, case: int) -> Cause | None:
        while True:
            units = self._order.units
            each = [(0.1 if (unit, case) in self._refuted else 1) * 0.85 / len(units) for unit in units]
            start = await find_start(self.readings, self._order, case, units=units, prior=[0.05, *each, 0.1])
            if not (start and start.is_broken and 0 < start.count < len(units)):
                break
            await self._order.mend(start.count, case)
        if not start or start.is_broken:
            return None
        if start.count == 0:
            self.without_edits.add(case)
            del self._open[case]
        elif start.count > len(units):
            self._close(case)
        else:
            return await self._confirmed(case, units[start.count - 1], units[: start.count - 1])
        return None

    async def _confirmed(self, case: int, suspect: Subset, before: list[Subset]) -> Cause | None:
        """The effect starts where the suspect joins the units `before` it, some of which it may need."""
        members, earlier = [suspect, *await self._partners(case, suspect, before)], union(before)
        held = union(members) | (earlier - self._independent)

        varied = self._companies(case, held, earlier)
        tests: list[Test] = []
        for member in members:
            test = await confirm(self.readings, case, member, varied=varied, plain=earlier | suspect)
            if test.is_hint:
                tests.append(test)
            elif not tests:
                self._refuted.add((suspect, case))
                return None
        return Cause(tests, case)

    def _companies(self, case: int, held: Subset, earlier: Subset) -> Iterator[Subset]:
        """The `held` edits with others at random, in a mixture that is new if one can be found."""
        free, used = sorted(self.left & self._independent), set[Subset]()
        while True:
            # Few of the later edits at first, since one may be another cause and hide this one.
            for share in _SHARES_OF_LATER_EDITS:
                edits = held | {n for n in free if self._rng.random() < (0.5 if n in earlier else share)}
                if edits not in used and not self.readings.counts(edits, case):
                    break
            used.add(edits)
            yield edits

    async def _partners(self, case: int, suspect: Subset, units: list[Subset]) -> list[Subset]:
        partners: list[Subset] = []
        while units and len(partners) + 1 < _MOST_TOGETHER:
            prior, base = [0.75, *[0.24 / len(units)] * len(units), 0.01], union([suspect, *partners])
            start = await find_start(self.readings, self._order, case, units=units, prior=prior, base=base)
            if not (start and 0 < start.count <= len(units)):
                break
            partners.append(units[start.count - 1])
            units = units[: start.count - 1]
        return partners
