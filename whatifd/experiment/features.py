"""How a feature takes part in a fork. The core imports none: it is handed them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from whatifd.config import Config
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Attempt, Pair
from whatifd.replay.case import Case
from whatifd.report.data import ReportData
from whatifd.report.result import BaseReport
from whatifd.traces.trace import Trace
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import CaseKey, Outcome
from whatifd.verdict.records import Finding

_Report = TypeVar("_Report", bound=BaseReport)


class EarlierScores(Protocol):
    """An earlier run that stands for the control."""

    run_id: str

    def attempts(self, case: Case) -> list[Attempt] | None:
        """One for each repeat, or `None` for a case that the run lacks."""


class Affected(Protocol):
    """What the filter term `affected:` asks."""

    def severity(self, trace: Trace) -> str | None: ...

    def affected_turns(self, trace: Trace) -> list[int]: ...


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What a feature learns of a run whose replays are done.

    Attributes:
        change: Names what is compared with what, alike on every machine.
        pairs: The sample's, one for each of `outcomes`.
        is_sample: The run ended, on traces that were not picked by hand.
        undrawn: The cohorts that have more traces than the run took.
        further_turns: The cases that a revisit added, which another run of these traces may lack.
        matched: How many traces each cohort's filter matched.
    """

    arms: Arms
    change: str
    pairs: Sequence[Pair]
    outcomes: Sequence[Outcome]
    runtime: RunManifest
    is_sample: bool
    undrawn: Collection[str]
    further_turns: Collection[CaseKey] = ()
    matched: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """`sections` are the report's fields by name, and `judge_quality` those of its `JudgeMethod`."""

    findings: Sequence[Finding] = ()
    limitations: Sequence[str] = ()
    sections: Mapping[str, object] = field(default_factory=dict)
    judge_quality: Mapping[str, str] = field(default_factory=dict)


class Feature:
    """Each step does nothing unless a feature says otherwise."""

    earlier_scores: EarlierScores | None = None
    affected: Affected | None = None

    def prepare(self) -> None:
        """Called before anything is spent. A `SourceError` stops the run, which still has a report."""

    def findings(self, pairs: Sequence[Pair]) -> Iterable[Finding]:
        """Called at each look."""
        return ()

    def contribute(self, ending: Ending) -> Contribution:
        return Contribution()

    def amend(self, report: _Report) -> _Report:
        """The full report, with what only its outputs can tell. It may lower the verdict, never raise it."""
        return report

    def record(self, report: ReportData, *, complete: bool) -> None:
        """Keep what later runs need of the full report."""


OpenFeatures = Callable[[Config, RunManifest], Sequence[Feature]]
