"""`whatifd diff`: a verdict on two sets of scores, with the first as the control."""

from collections.abc import Iterator
from dataclasses import replace

from whatifd.behaviour.moves import behaviour_of
from whatifd.config import Config
from whatifd.config.reporting import Profile
from whatifd.diff.inputs import read_side
from whatifd.history.drift import ScoreSet, compare
from whatifd.history.drift_findings import comparison_findings
from whatifd.history.gaps import as_far_as, missing_outcomes, paired_outcome
from whatifd.history.records import CaseScores, Comparison, History
from whatifd.history.store import RunStore
from whatifd.judge_check.findings import known_quality
from whatifd.report.assemble import build_report
from whatifd.report.privacy import apply_profile
from whatifd.result import Report
from whatifd.types.manifest import RunManifest
from whatifd.types.methodology import ControlMethod, JudgeMethod
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.outcome import CaseKey, Outcome
from whatifd.verdict.records import Finding

_ASSUMED_JUDGE = "The inputs do not show that one judge and rubric scored both. That is assumed."


def run_diff(
    first: str,
    second: str,
    config: Config,
    *,
    scale: tuple[float, float] = (0, 1),
    allow_removed: bool = False,
) -> Report:
    """Each of the two is a run id, a report, a run record, an Inspect log or a score table.

    A case that the second lacks counts as unscored, unless `allow_removed`.
    """
    store = RunStore(config.folder)
    before, after = _aligned(
        *(read_side(name, store, scale, config.decision.slice_key) for name in (first, second))
    )
    before = _without_early_stop(before, after, config.selection.seed)
    if config.decision.cluster_key == "none":
        after = replace(after, cases={key: replace(case, cluster=None) for key, case in after.cases.items()})
    comparison = compare(before, after, config.history, level=1 - config.decision.confidence)
    quality, judge_findings = known_quality(config, after.fingerprints)
    metrics = [name for name in after.weights if name in before.weights]
    missing = [] if allow_removed or not comparison.cases else missing_outcomes(before, after, metrics)
    facts = Facts(
        policy=config.decision,
        floor=config.trust_floor,
        control=ControlMethod(
            mode="caller",
            verified=True,
            description=f"The scores in {before.name}, against those in {after.name}. Nothing was replayed.",
            ref=before.name,
        ),
        metrics=[MetricSpec(name, after.weights[name], name in after.gates) for name in metrics],
        findings=[
            *comparison_findings(comparison, accept=""),
            *([_missing_finding(before, after, missing)] if missing else []),
            *_gaps(before, after, comparison, config),
            *judge_findings,
        ],
    )
    controls = {} if comparison.changes["judge"] == "changed" else before.cases
    paired = [
        paired_outcome(key, controls.get(key), case, after, metrics)
        for key, case in after.cases.items()
        if key in before.cases
    ]
    # A run record numbers its slice_key values for itself, so the two sides' slices must not be mixed.
    sliced = before if any(case.slices for case in before.cases.values()) else after
    slices = {key: case.slices for key, case in sliced.cases.items()}
    outcomes = [
        replace(outcome, cohort="baseline", slices=slices.get(outcome.key, ()))
        for outcome in (*paired, *missing)
    ]
    report = build_report(
        outcomes,
        facts,
        kind=Report,
        runtime=RunManifest(experiment=f"{config.experiment}-diff", fingerprints=after.fingerprints),
        judge=JudgeMethod(description=f"That of {after.name}.", model=after.judge_model, **quality)
        if after.judge_model or quality
        else None,
        limitations=[_ASSUMED_JUDGE] if comparison.changes["judge"] == "unknown" else [],
    )
    profile: Profile = "minimal" if config.reporting.profile == "minimal" else "default"
    sections = {
        "history": History(comparison=comparison),
        "behaviour": behaviour_of(outcomes, config.decision),
    }
    return apply_profile(report.model_copy(update=sections), profile)


def _aligned(before: ScoreSet, after: ScoreSet) -> tuple[ScoreSet, ScoreSet]:
    """Pair by trace id alone where one side knows no turns, and use the clusters of whichever has them."""
    if any(all(key[1:] == (None, None) for key in side.cases) for side in (before, after)):
        before, after = _by_trace(before), _by_trace(after)
    if _has_clusters(before) > _has_clusters(after):
        numbers = {key: case.cluster for key, case in before.cases.items()}
        cases = {key: replace(case, cluster=numbers.get(key)) for key, case in after.cases.items()}
        after = replace(after, cases=cases)
    return before, after


def _without_early_stop(before: ScoreSet, after: ScoreSet, seed: int) -> ScoreSet:
    """Runs of `fork` take cases in one order, so one that stopped sooner is not missing the later ones."""
    if after.fingerprints.data is None:
        return before
    reached = as_far_as(before, after, seed=seed, cohorts=("baseline", "failure"))
    return reached if reached.cases.keys() <= after.cases.keys() else before


def _missing_finding(before: ScoreSet, after: ScoreSet, missing: list[Outcome]) -> Finding:
    spelt = {key[0].casefold() for key in after.cases if key not in before.cases}
    alike = sum(outcome.trace_id.casefold() in spelt for outcome in missing)
    return Finding(
        code="cases_missing",
        severity="degrades_trust",
        message=f"{after.name} lacks {len(missing):,} of the {len(before.cases):,} cases in {before.name}. "
        "They count against Ship, as unknown scores do."
        + (f" It has {alike:,} of their ids in other capitals, or at another turn." if alike else ""),
        fix="Run them under the same ids. If they were removed on purpose, add --allow-removed.",
    )


def _has_clusters(side: ScoreSet) -> bool:
    return len({side.cluster(key) for key in side.cases}) < len(side.cases)


def _by_trace(side: ScoreSet) -> ScoreSet:
    cases: dict[CaseKey, CaseScores] = {(key[0], None, None): case for key, case in side.cases.items()}
    return replace(side, cases=cases) if len(cases) == len(side.cases) else side


def _gaps(before: ScoreSet, after: ScoreSet, comparison: Comparison, config: Config) -> Iterator[Finding]:
    """The cases that went missing may be the ones that failed."""
    for side in (before, after):
        if not side.complete:
            yield Finding(
                code="run_incomplete",
                severity="blocks_ship",
                message=f"{side.name} was stopped early, or ran only some of its cases.",
                fix="Compare runs that finished.",
            )
    kept = len(before.cases) - len(comparison.removed_cases)
    if 0 < kept < config.trust_floor.min_usable_ratio * len(before.cases):
        yield Finding(
            code="too_many_removed",
            severity="blocks_ship",
            message=f"{after.name} has only {kept:,} of the {len(before.cases):,} cases in {before.name}.",
            fix="Run the missing cases, or remove them from both.",
        )
