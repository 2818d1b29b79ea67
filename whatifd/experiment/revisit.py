"""The last look of a cohort whose traces have run out: other turns of them, and then repeats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whatifd.experiment.results import CaseResults
from whatifd.experiment.selection import Selection
from whatifd.replay.case import Case


@dataclass(frozen=True)
class Visit:
    """A case, with its results if it has been replayed, and how many times it should count."""

    case: Case
    result: CaseResults | None
    times: int


def visits(selection: Selection, results: Sequence[CaseResults], size: int) -> Iterator[Visit]:
    """Share `size` among the traces, and each trace's share among its turns. No score has a say in it."""
    by_trace = defaultdict(list)
    for result in results:
        by_trace[result.case.trace.trace_id].append(result)
    for own, share in zip(by_trace.values(), _evenly(size, len(by_trace)), strict=True):
        further = selection.further_turns([result.case for result in own], share - 1)
        first, *others = _evenly(share, 1 + len(further))
        yield from (Visit(result.case, result, first) for result in own)
        for cases, times in zip(further, others, strict=True):
            yield from (Visit(case, None, times) for case in cases)


def _evenly(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]
