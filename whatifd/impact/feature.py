"""Impact's part in a fork: the filter term `affected:`, and a section of the report."""

from collections.abc import Iterator, Mapping

from whatifd.config import Config
from whatifd.config.filter import has_term, parse_filter
from whatifd.config.source import CohortConfig
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.impact.records import ImpactReport, SeverityCounts
from whatifd.impact.run import open_impact
from whatifd.impact.scope import Scope
from whatifd.verdict.records import Finding


class ImpactFeature(Feature):
    def __init__(self, config: Config) -> None:
        self._config = config
        self.affected = self._assessor = open_impact(config)
        self._report: ImpactReport | None = None

    def prepare(self) -> None:
        # Not a cohort's filter: this is to find the broken traces that the cohorts lack.
        scope = Scope(self._config, self._config.impact.filter if self._config.impact else None)
        report = self._assessor.report(scope.traces())
        self._report = report.model_copy(update={"filter": scope.filter, "traces_left_out": scope.left_out})

    def contribute(self, ending: Ending) -> Contribution:
        if not (report := self._report):
            return Contribution()
        cohorts = self._config.cohorts
        is_sampled = _is_sampled(cohorts["baseline"].filter, report.counts)
        return Contribution(
            findings=list(high_impact_findings(report, is_sampled=is_sampled)),
            limitations=_share_of_traffic(cohorts, report, ending.matched),
            sections={"impact": report},
        )


def _is_sampled(cohort_filter: str | None, counts: SeverityCounts) -> bool:
    """Whether the filter selects mostly the high traces."""
    selected = [set(term.values) for term in parse_filter(cohort_filter) if term.kind == "affected"]
    return any(each == {"high"} or ("low" not in each and counts.high >= counts.medium) for each in selected)


def high_impact_findings(impact: ImpactReport, *, is_sampled: bool) -> Iterator[Finding]:
    """A high impact rules out Ship, unless the run is about those traces or they all fail already."""
    if impact.structural_verdict != "high":
        return
    high, states = impact.counts.high, impact.eval_counts
    yield Finding(
        code="impact_high",
        severity="degrades_trust" if is_sampled or not (states.passing or states.unscored) else "blocks_ship",
        message=f"The agent's manifest no longer serves {high:,} recorded traces, which the sample may not "
        "show.",
        fix="See them with whatifd impact. To judge the change on them, set "
        "selection.baseline_cohort.filter: affected:high. To accept the loss, name the new manifest under "
        "impact.baseline. If they are another agent's, pick this one's with impact.filter.",
    )


def _share_of_traffic(
    cohorts: Mapping[str, CohortConfig], impact: ImpactReport, matched: Mapping[str, int]
) -> list[str]:
    affected = sum(matched.get(name, 0) for name, c in cohorts.items() if has_term(c.filter, "affected"))
    if not (affected and impact.traces_read):
        return []
    return [
        f"The verdict covers only the share of traffic that the change touches: {affected:,} of "
        f"{impact.traces_read:,} traces ({affected / impact.traces_read:.0%})."
    ]
