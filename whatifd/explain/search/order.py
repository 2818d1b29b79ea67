"""The edits that are still under suspicion, in an order in which each needs only those before it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from whatifd.explain.search.readings import Readings, Subset, union


class Order:
    """Each of the `units` is one edit, or several that do not run apart.

    `paths` has each edit's place in a hierarchy, such as its commit and its file, in the first order.
    """

    def __init__(self, paths: Mapping[int, Sequence[object]], readings: Readings) -> None:
        self.units: list[Subset] = [frozenset([edit]) for edit in paths]
        self._paths, self._readings = paths, readings
        self._swapped: set[frozenset[Subset]] = set()

    @property
    def edits(self) -> Subset:
        return union(self.units)

    def kinship(self, one: Subset, other: Subset) -> int:
        """How many levels of the hierarchy two units share."""
        levels = zip(self._paths[min(one)], self._paths[min(other)], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], levels)))

    async def mend(self, broken: int, case: int) -> None:
        """The first `broken` units do not run, though all do. Bring forward the one that they lack."""
        needy = await self._edge(0, broken, case, runs_at_start=True)
        needed = self.units.pop(await self._edge(broken, len(self.units), case, runs_at_start=False))
        if (pair := frozenset([self.units[needy], needed])) in self._swapped:
            self.units[needy] |= needed
        else:
            self._swapped.add(pair)
            self.units.insert(needy, needed)

    async def drop_dependent(self, case: int) -> Subset:
        """The units do not run, since one needs an edit that was taken out. Take out that one too."""
        return self.units.pop(await self._edge(0, len(self.units), case, runs_at_start=True))

    async def _edge(self, start: int, end: int, case: int, *, runs_at_start: bool) -> int:
        """The position of a unit with which the edits begin or cease to run."""
        while end - start > 1:
            middle = (start + end) // 2
            if await self._readings.runs(union(self.units[:middle]), case) == runs_at_start:
                start = middle
            else:
                end = middle
        return start
