"""From a finished race to its report. All content comes from reports that a profile has cut."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whatifd.base.credentials import credentials
from whatifd.base.estimate import Estimate
from whatifd.compare.candidates import as_written
from whatifd.compare.entrant import Candidate
from whatifd.compare.race import PILOTS, Race
from whatifd.compare.ranking import delta_so_far, luck
from whatifd.compare.records import CandidateResult, CaseOutputs, Figures, Output, State
from whatifd.compare.result import CompareReport
from whatifd.compare.wording import summary_of
from whatifd.config.reporting import Profile
from whatifd.errors import RunStoppedError
from whatifd.experiment.conclude import spend_of
from whatifd.experiment.evidence import with_evidence
from whatifd.experiment.run import Run
from whatifd.experiment.suite import Suite
from whatifd.experiment.use import Use, mean_cost
from whatifd.replay.case import traces_of
from whatifd.report.assemble import case_row
from whatifd.report.data import TraceResult
from whatifd.report.privacy import apply_profile
from whatifd.report.wording import headline
from whatifd.result import Report
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.records import Finding, Severity, VerdictState

PRICE_ADVICE = "Give it under models, as NAME: {price: {input: 2.5, output: 10}}."
_NO_COST = (
    "Its replays show no cost, so it cannot be the cheapest. Give its model's price under models, or have "
    'your runner report metadata["usage"].'
)


@dataclass(frozen=True, kw_only=True)
class Ending:
    """`run` is any candidate's, for what they share."""

    race: Race[Candidate]
    choice: Candidate | None
    stop: RunStoppedError | None
    run: Run
    seconds: float


def assemble(ending: Ending, profile: Profile) -> CompareReport:
    race, choice = ending.race, ending.choice
    reports = {each.name: apply_profile(each.report, profile) for each in race.entrants if each.report}
    today = _figures(race.today, race.today)
    rows = [_row(each, ending, today) for each in race.entrants]
    fallen = {
        each.name: _piloted(each, choice.conclude(), profile)
        for each, row in zip(race.entrants, rows, strict=True)
        if choice and row.state == "set_aside" and not each.report
    }
    rivals = [row for row in rows if row.state != "unchanged"]
    verdict: VerdictState = "ship" if choice else "inconclusive"
    if not choice and all(row.verdict_state == "dont_ship" for row in rivals):
        verdict = "dont_ship"
    shown = {"run_id": ending.run.runtime.run_id, "seconds": round(ending.seconds, 2)}
    runtime = next(
        (r.runtime for r in reports.values()), ending.run.runtime.model_copy(update={"runner": None})
    )
    report = CompareReport(
        verdict_state=verdict,
        choice=choice.name if choice else None,
        choose=race.goal,
        summary="",
        failed_to_run=not choice
        and bool(ending.stop or all(r.state in ("failed", "no_price") for r in rivals)),
        profile=profile,
        expected_delta=_expected_delta(race, choice) if choice and race.goal == "best" else None,
        ties=[each.name for each in race.ties(choice)] if choice and race.goal == "best" else [],
        candidates=rows,
        today=today,
        findings=list(_findings(ending)),
        traces=_side_by_side({name: each.traces for name, each in reports.items()} | fallen),
        choice_report=reports[choice.name] if choice else None,
        spend=spend_of(ending.run, ending.run.pairs),
        runtime=runtime.model_copy(update=shown),
    )
    return report.model_copy(update={"summary": summary_of(report)})


def _figures(use: Use, today: Use) -> Figures:
    cost = mean_cost(use.costs, today.costs)
    median, slow = np.percentile([*use.seconds.values()], [50, 95]).round(3) if use.seconds else (None, None)
    return Figures(
        cost_per_1000_usd=cost and round(1000 * cost, 6), latency_median_s=median, latency_p95_s=slow
    )


def _row(candidate: Candidate, ending: Ending, today: Figures) -> CandidateResult:
    figures, report = _figures(candidate.use, ending.race.today), _without_content(candidate)
    cost, before = figures.cost_per_1000_usd, today.cost_per_1000_usd
    state, summary = _standing(candidate, ending)
    finding = headline(report) if report and state == "settled" else None
    return CandidateResult(
        **dict(figures),
        **({} if state == "failed" else _deltas(report) if report else _pilot_delta(candidate)),
        name=candidate.name,
        verdict_state=candidate.verdict or "inconclusive",
        state=state,
        summary=_for_compare(summary or (report.summary if report else "")),
        fix=_for_compare(finding.fix) if finding and finding.fix else None,
        traces=len(traces_of(candidate.run.cases)) if candidate.has_run and state != "failed" else 0,
        saving=round(1 - cost / before, 6) if cost is not None and before else None,
        change=json.loads(_clean(json.dumps(as_written(candidate.config.change, candidate.config)))),
    )


def _without_content(candidate: Candidate) -> Report | None:
    """A row is posted on pull requests, whatever the profile."""
    return candidate.report and apply_profile(candidate.report, "default")


def _standing(candidate: Candidate, ending: Ending) -> tuple[State, str]:
    if candidate.state != "unfinished":
        return candidate.state, candidate.cause
    if ending.race.goal == "cheapest" and candidate.use.costs is None:
        return "no_price", _NO_COST
    if not ending.choice:
        return "unfinished", "The comparison stopped before it had a verdict."
    if ending.race.is_set_aside(candidate):
        return "set_aside", "Its scores fell, so it was not run to the end. Add --all for a verdict on it."
    reason = {"cheapest": "costs no less", "fastest": "is no faster", "best": "scored no higher"}
    return "unfinished", f"It was not run to the end, since it {reason[ending.race.goal]} than the choice."


def _deltas(report: Report) -> dict[str, Any]:
    *failure, baseline = report.cohort_results
    found: dict[str, Any] = baseline.model_dump(include={"mean_delta", "ci_lower", "ci_upper"})
    for each in failure:
        if each.mean_delta is not None and each.ci_lower is not None and each.ci_upper is not None:
            found["failure_delta"] = Estimate(
                mean=each.mean_delta, ci_lower=each.ci_lower, ci_upper=each.ci_upper, count=each.scored
            )
    return found


def _pilot_delta(candidate: Candidate) -> dict[str, Any]:
    """The first pilot is too short to say anything."""
    seen = delta_so_far(candidate.outcomes) if candidate.piloted > PILOTS[0] else None
    if not seen:
        return {}
    found = seen.estimate(*[1 - candidate.config.decision.confidence] * 2)
    return {"mean_delta": found.mean, "ci_lower": found.ci_lower, "ci_upper": found.ci_upper}


def _expected_delta(race: Race[Candidate], choice: Candidate) -> float | None:
    seen = choice.conclude().cohort_results[0].mean_delta
    rivals = [each.scores for each in race.entrants if each is not choice and each.has_looked]
    return None if seen is None else round(seen - luck(choice.scores, rivals), 6)


def _findings(ending: Ending) -> Iterator[Finding]:
    if stop := ending.stop:
        severity: Severity = "degrades_trust" if ending.choice else "blocks_all"
        yield Finding(code=stop.code, severity=severity, message=stop.cause, fix=_for_compare(stop.fix))
    for each in ending.race.entrants if ending.race.goal == "cheapest" else ():
        if each.verdict == "ship" and each.use.costs is None:
            message = f"{each.name} passes, but its cost is unknown, so it cannot be the cheapest."
            yield Finding(code="price_unknown", severity="degrades_trust", message=message, fix=PRICE_ADVICE)
    if ending.choice and (report := _without_content(ending.choice)):
        warnings = (finding for finding in report.decision_findings if finding.severity == "degrades_trust")
        # A comparison's cohort holds failures on purpose.
        yield from (finding for finding in warnings if finding.code != "known_failures_unchecked")


def _piloted(candidate: Candidate, carrier: Report, profile: Profile) -> list[TraceResult]:
    """The rows of a candidate with no report. A profile cuts only reports, so another carries them."""
    suite = Suite(candidate.config, pairs := candidate.run.pairs)
    rows = [with_evidence(case_row(suite.outcome(pair)), pair, suite) for pair in pairs]
    return apply_profile(carrier.model_copy(update={"traces": rows}), profile).traces


def _side_by_side(rows: Mapping[str, list[TraceResult]]) -> list[CaseOutputs]:
    cases: dict[CaseKey, CaseOutputs] = {}
    for name, own in rows.items():
        for row in own:
            content = row.evidence
            case = cases.setdefault(
                row.case,
                CaseOutputs(
                    trace_id=row.trace_id,
                    cohort=row.cohort,
                    turn=row.turn,
                    step=row.step,
                    input=content.input if content else None,
                    today=Output(score=row.control, evidence=content.control if content else None),
                    candidates={},
                ),
            )
            case.candidates[name] = Output(
                score=row.candidate, evidence=content.candidate if content else None
            )
    return list(cases.values())


def _for_compare(advice: str) -> str:
    return _clean(advice.replace("whatifd fork", "whatifd compare"))


def _clean(text: str) -> str:
    for secret in credentials():
        text = text.replace(secret, "[credential]")
    return text
