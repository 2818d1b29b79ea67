"""A report with its labels: the one path from labels to a verdict, for a new run and for a kept one."""

from collections.abc import Sequence
from itertools import takewhile
from math import nan
from typing import TypeVar

import numpy as np

from whatifd.base.hashing import digest
from whatifd.report.data import ReportData
from whatifd.report.privacy import without_credentials
from whatifd.review.after_edit import EditedHarm
from whatifd.review.estimate import Judged
from whatifd.review.findings import (
    CODES,
    HARM,
    cohort_finding,
    picked_finding,
    steady_finding,
    unchecked_finding,
)
from whatifd.review.pairs import OutputPair, pairs_of
from whatifd.review.records import CohortLabels, LabelCounts, LabelledPair, Labels
from whatifd.review.store import LabelFile
from whatifd.review.votes import Votes, votes_on
from whatifd.stats import numbered
from whatifd.verdict.records import Finding

_Report = TypeVar("_Report", bound=ReportData)


def labels_of(report: ReportData) -> Labels:
    """The report's section, which is empty for a run that has none."""
    return report.labels if isinstance(report.labels, Labels) else Labels()


def with_labels(report: _Report, files: Sequence[LabelFile]) -> _Report:
    """A full report under these labels, in place of any that it had. They can only lower its verdict."""
    report = _unlabelled(report)
    if not files:
        return report
    section, policy = labels_of(report), report.decision_policy
    pairs = pairs_of(without_credentials(report))  # As they are kept, and so as they were labelled.
    votes = votes_on(pairs, files, section.change)
    names = [cohort.name for cohort in report.cohort_results]
    cohorts, findings = [], []
    for name in dict.fromkeys([*names, *(vote.cohort for vote in votes.sampled.values())]):
        cohort = _cohort(name, pairs, votes, (1 - policy.confidence) / 2)
        if (cast := [vote for vote in votes.sampled.values() if vote.cohort == name]) or cohort.skipped:
            cohorts.append(cohort)
            findings.append(cohort_finding(cohort, cast, votes.files, policy, len(names)))
    labelled = _labelled(pairs, votes)
    found = {"cohorts": cohorts, "picked": LabelCounts.of(votes.picked.values()), "pairs": labelled}
    report = report.model_copy(update={"labels": section.model_copy(update=found)})
    steady = [pair for pair in labelled if digest((pair.trace_id, pair.turn, pair.step)) in section.steady]
    findings += [steady_finding(steady, votes.files), picked_finding(labelled)]
    if not any(finding and finding.blocks for finding in findings):
        cast, started_at = list(votes.sampled.values()), report.runtime.started_at
        edited = EditedHarm(section=section, pairs=pairs, votes=cast, policy=policy, started_at=started_at)
        findings.append(unchecked_finding(edited.unchecked(files)))
    for finding in filter(None, findings):
        report = _with_finding(report, finding)
    return report


def _cohort(name: str, every: Sequence[OutputPair], votes: Votes, level: float) -> CohortLabels:
    pairs = [pair for pair in every if pair.row.cohort == name]
    keys = {pair.key for pair in pairs}
    cast = {key: vote.value for key, vote in votes.sampled.items() if vote.cohort == name}
    known = {
        **{pair.key: 0.0 for pair in pairs if not pair.differs},
        **dict.fromkeys(votes.skipped & keys, nan),
        **cast,
    }
    # Only an unbroken start of the order is a random sample.
    start = list(takewhile(lambda pair: pair.key in known, pairs))
    used = sum(pair.key in cast for pair in start)
    counts = LabelCounts.of(value for key, value in cast.items() if key in keys)
    cohort = CohortLabels(
        name=name,
        counts=counts,
        skipped=len(votes.skipped & keys),
        waiting=counts.total - used,
        other_outputs=LabelCounts.of(value for key, value in cast.items() if key not in keys),
    )
    if not (pairs and cast):
        return cohort
    judged = Judged(
        values=np.array([pair.judged for pair in pairs], dtype=float),
        clusters=numbered(pair.cluster for pair in pairs),
        weights=np.array([pair.weight for pair in pairs]),
    )
    figures = {"judge": judged.net_wins(level)}
    if used:
        labels = np.array([known[pair.key] for pair in start], dtype=float)
        figures["labels_alone"], figures["corrected"] = judged.by_labels(labels, level)
    return cohort.model_copy(update=figures)


def _labelled(pairs: Sequence[OutputPair], votes: Votes) -> list[LabelledPair]:
    """The worst first, and among those the ones that the judge saw otherwise."""
    sampled = {key: vote.value for key, vote in votes.sampled.items()}
    rows = [
        LabelledPair(
            trace_id=pair.row.trace_id,
            turn=pair.row.turn,
            step=pair.row.step,
            label=values[pair.key],
            judge=pair.judged,
            picked=picked,
        )
        for picked, values in ((False, sampled), (True, votes.picked))
        for pair in pairs
        if pair.key in values
    ]
    return sorted(rows, key=lambda row: (row.label, -row.judge))


def _unlabelled(report: _Report) -> _Report:
    section = labels_of(report)
    return report.model_copy(
        update={
            "verdict_state": section.verdict_without or report.verdict_state,
            "summary": section.summary_without or report.summary,
            "decision_findings": [each for each in report.decision_findings if each.code not in CODES],
            "labels": Labels(change=section.change, parts=section.parts, steady=section.steady),
        }
    )


def _with_finding(report: _Report, finding: Finding) -> _Report:
    """As `decide` would have it: the first finding gives the reason, and `blocks_all` stays Inconclusive."""
    findings, before, section = report.decision_findings, report.verdict_state, labels_of(report)
    state = "inconclusive" if finding.blocks and before == "ship" else before
    if finding.code == HARM and all(each.severity != "blocks_all" for each in findings):
        state = "dont_ship"
    if state == before:
        return report.model_copy(update={"decision_findings": [*findings, finding]})
    without = {
        "verdict_without": section.verdict_without or before,
        "summary_without": section.summary_without or report.summary,
    }
    return report.model_copy(
        update={
            "verdict_state": state,
            "summary": finding.message,
            "decision_findings": [finding, *findings],
            "labels": section.model_copy(update=without),
        }
    )
