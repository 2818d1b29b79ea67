"""Whether the scorer could have seen harm."""

from collections.abc import Iterator, Sequence

from whatifd.pipeline.fork.results import CaseResult
from whatifd.pipeline.fork.work import Work
from whatifd.pipeline.judge_check import known_quality
from whatifd.types.manifest import Fingerprints
from whatifd.types.verdict import Finding


def scorer_findings(
    work: Work, results: Sequence[CaseResult], fingerprints: Fingerprints
) -> Iterator[Finding]:
    yield from known_quality(work.config, fingerprints)[1]
