"""Impact's part in a fork: the filter term `affected:`, and a section of the report."""

from collections.abc import Iterator, Mapping

from whatifd.config import Config
from whatifd.config.filter import has_term, parse_filter
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.impact.records import ImpactReport
from whatifd.impact.run import open_impact
from whatifd.traces.adapters import iter_traces
from whatifd.verdict.records import Finding


class ImpactFeature(Feature):
    def __init__(self, config: Config) -> None:
        self._config = config
        self.affected = self._assessor = open_impact(config)
        self._report: ImpactReport | None = None

    def prepare(self) -> None:
        self._report = self._assessor.report(iter_traces(self._config))

    def contribute(self, ending: Ending) -> Contribution:
        if not (report := self._report):
            return Contribution()
        return Contribution(
            findings=list(_findings(self._config, report)),
            limitations=_share_of_traffic(self._config, report, ending.matched),
            sections={"impact": report},
        )


def _findings(config: Config, impact: ImpactReport) -> Iterator[Finding]:
    """A high impact rules out Ship, unless the run is about those traces or they all fail already."""
    if impact.structural_verdict != "high":
        return
    high, medium, states = impact.counts.high, impact.counts.medium, impact.eval_counts
    terms = parse_filter(config.selection.baseline_cohort.filter)
    selected = [set(term.values) for term in terms if term.kind == "affected"]
    is_sampled = any(each == {"high"} or ("low" not in each and high >= medium) for each in selected)
    yield Finding(
        code="impact_high",
        severity="degrades_trust" if is_sampled or not (states.passing or states.unscored) else "blocks_ship",
        message=f"The agent's manifest no longer serves {high:,} recorded traces, which the sample may not "
        "show.",
        fix="See them with whatifd impact. To judge the change on them, set "
        "selection.baseline_cohort.filter: affected:high. To accept the loss, name the new manifest under "
        "impact.baseline.",
    )


def _share_of_traffic(config: Config, impact: ImpactReport, matched: Mapping[str, int]) -> list[str]:
    affected = sum(
        matched.get(name, 0) for name, c in config.cohorts.items() if has_term(c.filter, "affected")
    )
    if not (affected and impact.traces_read):
        return []
    return [
        f"The verdict covers only the share of traffic that the change touches: {affected:,} of "
        f"{impact.traces_read:,} traces ({affected / impact.traces_read:.0%})."
    ]
