"""A stored judge check's part in a fork."""

from collections.abc import Iterable, Sequence

from whatifd.config import Config
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.experiment.results import Pair
from whatifd.judge_check.findings import dated_quality, findings_of, stored_check
from whatifd.types.manifest import RunManifest
from whatifd.verdict.records import Finding

_WORDIER = 1.25


class JudgeCheckFeature(Feature):
    def __init__(self, config: Config, runtime: RunManifest) -> None:
        self._config = config
        self._check = stored_check(config, runtime.fingerprints)

    def findings(self, pairs: Sequence[Pair]) -> Iterable[Finding]:
        if not self._check:
            return ()
        uses_tools = any(pair.case.recorded_calls for pair in pairs)
        return findings_of(self._check, self._config, uses_tools=uses_tools, is_wordier=_is_wordier(pairs))

    def contribute(self, ending: Ending) -> Contribution:
        return Contribution(judge_quality=dated_quality(self._check) if self._check else {})


def _is_wordier(results: Sequence[Pair]) -> bool:
    pairs = [(r.control[0].output or r.case.recorded, r.candidate[0].output) for r in results]
    lengths = [(len(before.text), len(after.text)) for before, after in pairs if before and after]
    return sum(after for _, after in lengths) > _WORDIER * sum(before for before, _ in lengths)
