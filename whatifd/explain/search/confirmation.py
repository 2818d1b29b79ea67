"""Testing one suspect on fresh replays, in pairs that differ by it alone.

If the suspect does nothing, a pair is as likely to count against it as for it. So the product of the
factors below is a test martingale, and it reaches `_PROOF` with a chance of at most 1 in `_PROOF`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log

from whatifd.explain.search.readings import Reading, Readings, Subset

_FOR, _AGAINST = 1.8, 0.2
_PROOF, _HINT = 30, 4
_FIRST_PAIRS, _FAIR_TRY, _MOST_PAIRS = 3, 6, 24
_PRESENT, _ABSENT = Reading.SHOWS, Reading.ABSENT


@dataclass
class Test:
    """Of the `pairs`, `only_with` showed the effect only with the suspect, and `only_without` the reverse."""

    suspect: Subset
    pairs: int = 0
    only_with: int = 0
    only_without: int = 0

    @property
    def evidence(self) -> float:
        return _FOR**self.only_with * _AGAINST**self.only_without

    @property
    def is_proof(self) -> bool:
        return self.evidence >= _PROOF

    @property
    def is_hint(self) -> bool:
        """Whether it is at least a reason to do without the suspect."""
        return self.evidence >= _HINT

    @property
    def is_hopeless(self) -> bool:
        lead = self.only_with - self.only_without
        return self.evidence < 0.1 or (self.pairs >= _FAIR_TRY and 4 * lead <= self.pairs)


async def confirm(
    readings: Readings, case: int, suspect: Subset, *, varied: Iterator[Subset], plain: Subset
) -> Test:
    """Each pair has the other edits that `varied` gives, or else the `plain` ones if those do not run.

    A model that is chaotic but repeatable would answer one pair alike each time, and so prove anything.
    """
    test, is_plain = Test(suspect), False
    while not (test.is_proof or test.is_hopeless or test.pairs >= _MOST_PAIRS or readings.is_spent):
        lacking = ceil(log(_PROOF / test.evidence, _FOR))
        others = [(plain if is_plain else next(varied)) - suspect for _ in range(min(lacking, _FIRST_PAIRS))]
        found = await readings.read([(edits, case) for each in others for edits in (each | suspect, each)])
        pairs = list(zip(found[::2], found[1::2], strict=True))
        test.pairs += len(pairs)
        test.only_with += pairs.count((_PRESENT, _ABSENT))
        test.only_without += pairs.count((_ABSENT, _PRESENT))
        if Reading.BROKEN in found:
            if is_plain:
                break
            test, is_plain = Test(suspect), True
    return test
