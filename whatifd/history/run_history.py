"""A run's place in its experiment's history: its baseline, how it compares, and the record that it leaves."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from whatifd.config import Config
from whatifd.config.filter import has_term
from whatifd.history.agent import Agent
from whatifd.history.decay import contenders, decay_of, fell
from whatifd.history.drift import ScoreSet, changes_between, compare, judge_difference, mean_score
from whatifd.history.drift_findings import comparison_findings, decay_findings, drift_findings
from whatifd.history.gaps import as_far_as, missing_outcomes
from whatifd.history.lineage import lineage_of
from whatifd.history.records import CaseScores, Decay, History, RunRecord, RunSummary, TrendPoint
from whatifd.history.store import RunStore
from whatifd.report.data import ReportData
from whatifd.stats import numbered
from whatifd.types.manifest import RunManifest
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Facts, MetricSpec
from whatifd.verdict.outcome import CaseKey, Missing, Outcome
from whatifd.verdict.records import Finding, VerdictState

TREND_LENGTH = 20


class RunHistory:
    """The earlier runs that a new run is held to. Raises for a missing pin or a damaged record."""

    def __init__(self, config: Config, runtime: RunManifest) -> None:
        self._config, self._store = config, RunStore(config.folder)
        self._lineage = lineage_of(self._store, config.experiment, runtime.branch, config.history)
        self._fingerprints = runtime.fingerprints
        self._error = 1 - config.decision.confidence
        self._metrics = [MetricSpec(m.name, m.weight, m.gate) for m in config.scorer.all_metrics]
        self._accept = f"To accept this run as the new level: whatifd baseline pin {runtime.run_id}"
        self._now: ScoreSet | None = None
        summary = self._lineage.baseline
        self.baseline: RunRecord | None = self._store.load(summary) if summary else None
        self.is_pinned = self._lineage.source == "pinned"
        self._before = ScoreSet.of(self.baseline) if self.baseline else None
        self._is_control = config.control.mode == "baseline" and self.baseline is not None
        self.same_judge = summary is None or self._judged_alike(summary)

    def control_scores(self, key: CaseKey, repeat: int = 0) -> dict[str, float | Missing] | None:
        """The baseline's score for each metric in one repeat, or `None` for a case that it lacks.

        The baseline's errors stay errors, so that equal flakiness does not count against a run. Scores of
        another judge are unknown.
        """
        case = self._before.cases.get(key) if self._before else None
        if case is None:
            return None
        if not self.same_judge:
            return {metric.name: Missing.UNKNOWN for metric in self._metrics}
        metrics = case.metrics or {metric.name: case.scores for metric in self._metrics}
        return {name: repeats[repeat % len(repeats)] for name, repeats in metrics.items()}

    def repeats_of(self, key: CaseKey) -> int:
        """How many scores the baseline has for a case."""
        case = self._before.cases.get(key) if self._before else None
        return len(case.scores) if case else 1

    def compare(
        self,
        outcomes: Sequence[Outcome],
        runtime: RunManifest,
        *,
        rejudged: bool = False,
        undrawn: Collection[str] = (),
    ) -> tuple[History, list[Finding]]:
        """How the run stands against earlier ones. `rejudged`: the control is the baseline's, scored anew.

        `undrawn` names the cohorts that have more traces than the run took.
        """
        self._now = now = self._side(outcomes, runtime)
        history = History(score=_suite_score(now), trend=self._trend(), baseline_source=self._lineage.source)
        if self._before is None:
            return history, [self._no_baseline(runtime)] if self._config.control.mode == "baseline" else []

        before = as_far_as(self._before, now, seed=self._config.selection.seed, cohorts=undrawn)
        uncovered = (
            [*self._missing(outcomes, before, now), *self._failing_new(before, now)]
            if self._is_control
            else []
        )
        if self._is_control and (rejudged or (self.same_judge and before.weights != now.weights)):
            anew = _cases(outcomes, "control")
            cases = {
                key: anew.get(key) or CaseScores(trace_id=key[0], scores=(Missing.UNKNOWN,))
                for key in before.cases
            }
            before, rejudged = replace(before, cases=cases), True
        comparison = compare(before, now, self._config.history, level=self._error, rejudged=rejudged)
        decay = self._decay(now)
        to_blame = None if self._is_control else fell(_own_deltas(outcomes), self._error)
        if to_blame is None:
            findings = [
                *comparison_findings(comparison, accept=self._accept),
                *self._lucky_baseline(outcomes, now),
                *uncovered,
            ]
        else:
            findings = [*drift_findings(comparison, to_blame=to_blame, accept=self._accept)]
        # Where the baseline is still the best, one finding about the drop from it will do.
        if decay and (
            decay.best_run_id != before.name or not any(f.code.endswith("_drop") for f in findings)
        ):
            findings += decay_findings(decay, now.name, to_blame=to_blame, accept=self._accept)
        return history.model_copy(update={"comparison": comparison, "decay": decay}), findings

    def record(self, report: ReportData, *, complete: bool, agent: Agent | None = None) -> None:
        """Keep the run. One that is not `complete`, or was never compared, can never be a baseline."""
        runtime, judge = report.runtime, report.methodology.judge
        now = self._now or ScoreSet(name=runtime.run_id, cases={})
        complete = complete and bool(now.cases)
        is_first = (
            self._config.control.mode == "baseline"
            and self.baseline is None
            and report.verdict_state != "dont_ship"
            and all(cohort.floor_passed for cohort in report.cohort_results)
            # Else a second run of the same harm would be held only to the first.
            and all(
                (cohort.mean_delta or 0) >= -self._config.decision.max_mean_drop
                for cohort in report.cohort_results
            )
        )
        self._store.save(
            RunRecord(
                run_id=runtime.run_id,
                experiment=self._config.experiment,
                experiment_shape=report.experiment_shape,
                started_at=runtime.started_at,
                branch=runtime.branch,
                commit=runtime.commit,
                verdict_state=report.verdict_state,
                complete=complete,
                passing=complete and (report.verdict_state == "ship" or is_first),
                score=_suite_score(now),
                case_count=len(now.cases),
                weights=dict(now.weights),
                gates=list(now.gates),
                judge_model=judge.model if judge else None,
                **(agent or Agent())._asdict(),
                spent_usd=report.spend.cost_usd if report.spend else None,
                fingerprints=runtime.fingerprints,
                cases=list(now.cases.values()),
            )
        )

    def _side(self, outcomes: Sequence[Outcome], runtime: RunManifest) -> ScoreSet:
        names = dict.fromkeys(name for outcome in outcomes for name in outcome.metrics or ())
        owners = {name: self._owner(name) for name in names}
        parts = Counter(owners.values())
        return ScoreSet(
            name=runtime.run_id,
            cases=_cases(outcomes, "candidate"),
            fingerprints=runtime.fingerprints,
            weights={name: owner.weight / parts[owner] for name, owner in owners.items()},
            gates=[name for name, owner in owners.items() if owner.gate],
        )

    def _owner(self, name: str) -> MetricSpec:
        """The configured metric that gives this one: itself, or the scorer that returned it in a dict."""
        owners = [spec for spec in self._metrics if f"{name}.".startswith(f"{spec.name}.")]
        return max(owners, key=lambda spec: len(spec.name), default=self._metrics[0])

    def _judged_alike(self, run: RunSummary) -> bool:
        return judge_difference(run.fingerprints, self._fingerprints) != "changed"

    def _trend(self) -> list[TrendPoint]:
        runs = [run for run in self._lineage.runs if run.score is not None and self._judged_alike(run)]
        shared = set(TrendPoint.model_fields) - {"cases"}
        return [
            TrendPoint(**run.model_dump(include=shared), cases=run.fingerprints.cases)
            for run in runs[-TREND_LENGTH:]
        ]

    def _decay(self, now: ScoreSet) -> Decay | None:
        lineage = self._lineage
        alike = [
            run for run in lineage.accepted_runs if self._judged_alike(run) and run.weights == now.weights
        ]
        earlier = (ScoreSet.of(self._store.load(run)) for run in contenders(alike))
        return decay_of(
            earlier, now, self._config.history, comparisons=len(lineage.since_accepted), error=self._error
        )

    def _lucky_baseline(self, outcomes: Sequence[Outcome], now: ScoreSet) -> Iterator[Finding]:
        """Where unlucky runs fail to pass, the last passing run is the best of several, and overstates."""
        passed_over = sum(not run.passing for run in self._lineage.since_accepted)
        if not passed_over or self.is_pinned or self._before is None:
            return
        paired = [outcome for outcome in outcomes if outcome.key in self._before.cases]

        def is_harmful(error: float) -> bool:
            return self._verdict(paired, now, error) == "dont_ship"

        if is_harmful(self._error) and not is_harmful(self._error / (1 + passed_over)):
            yield Finding(
                code="lucky_baseline",
                severity="blocks_all",
                message=f"This run scores below the baseline, {self._before.name}, but that is the best of "
                f"{1 + passed_over} runs, and its luck could explain the drop.",
                fix="Add cases or repeats, or pin a typical run with whatifd baseline pin RUN.",
            )

    def _missing(self, outcomes: Sequence[Outcome], before: ScoreSet, now: ScoreSet) -> Iterator[Finding]:
        """Ship must hold with the baseline's missing cases as unknown scores, unless they just aged out."""
        config = self._config
        is_rolling = config.source.adapter not in ("file", "python") or any(
            has_term(cohort.filter, "since") for cohort in config.cohorts.values()
        )
        missing = missing_outcomes(before, now, list(now.weights))
        paired = [outcome for outcome in outcomes if outcome.key in before.cases]
        if is_rolling or not (missing and paired):
            return
        if config.source.fixed_set or self._verdict([*paired, *missing], now, self._error) != "ship":
            yield Finding(
                code="cases_missing",
                severity="blocks_ship",
                message=f"This run lacks {len(missing):,} of the {len(before.cases):,} cases in the "
                f"baseline, {before.name}, and they may be the ones that broke.",
                fix=f"Restore them, unless they were removed on purpose. {self._accept}",
            )

    def _failing_new(self, before: ScoreSet, now: ScoreSet) -> Iterator[Finding]:
        """New cases may just be hard. Where the agent changed as well, nothing tells that from harm."""
        changes, means = changes_between(before, now), now.means()
        shared = [key for key in means if key in before.cases]
        if "changed" not in (changes["agent"], changes["model"]) or not shared:
            return
        fall = now.score(among=shared) - now.score()
        if fall > self._config.decision.critical_mean_drop:
            yield Finding(
                code="new_cases_fail",
                severity="blocks_ship",
                message=f"The {len(means) - len(shared):,} cases that {before.name} lacks pull the suite "
                f"score down by {fall:.3f}. The agent has changed too, and may be the cause.",
                fix=f"Add the cases in a run of their own, before the change. {self._accept}",
            )

    def _verdict(self, outcomes: Sequence[Outcome], now: ScoreSet, error: float) -> VerdictState:
        config = self._config
        facts = Facts(
            shape=config.experiment_shape,
            policy=config.decision.model_copy(update={"confidence": 1 - error}),
            floor=config.trust_floor,
            metrics=[MetricSpec(name, weight, name in now.gates) for name, weight in now.weights.items()],
        )
        return decide(outcomes, facts).verdict_state

    def _no_baseline(self, runtime: RunManifest) -> Finding:
        place = f" on {runtime.branch}" if runtime.branch and self._config.history.branch_aware else ""
        return Finding(
            code="no_baseline",
            severity="info",
            message=f"{self._config.experiment} has no baseline{place} yet, so this run is judged against "
            "the recordings or expected answers. It becomes the first baseline, unless it is Don't Ship, "
            "breaches the trust floor, or falls by over decision.max_mean_drop.",
            fix="In CI, commit or cache .whatifd/runs so that the next run finds it.",
        )


def _cases(outcomes: Sequence[Outcome], arm: Literal["control", "candidate"]) -> dict[CaseKey, CaseScores]:
    ordered = sorted(outcomes, key=lambda outcome: (outcome.trace_id, outcome.turn or 0, outcome.step or 0))
    clusters = numbered(outcome.cluster for outcome in ordered).tolist()
    values = dict.fromkeys(name for o in ordered for name in o.slices if name.startswith("metadata."))
    hidden = {name: f"{name.partition(':')[0]}:(value {number})" for number, name in enumerate(values, 1)}
    return {
        outcome.key: CaseScores(
            trace_id=outcome.trace_id,
            turn=outcome.turn,
            step=outcome.step,
            cohort=outcome.cohort,
            cluster=cluster,
            scores=getattr(outcome.scores, arm) or (Missing.UNKNOWN,),
            metrics={name: getattr(s, arm) or (Missing.UNKNOWN,) for name, s in outcome.metrics.items()}
            if outcome.metrics
            else None,
            slices=tuple(hidden.get(name, name) for name in outcome.slices),
        )
        for outcome, cluster in zip(ordered, clusters, strict=True)
    }


def _suite_score(side: ScoreSet) -> float | None:
    return side.score() if side.means() else None


def _own_deltas(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, float]]:
    for outcome in outcomes:
        control, candidate = mean_score(outcome.scores.control), mean_score(outcome.scores.candidate)
        if control is not None and candidate is not None:
            yield outcome.cluster, candidate - control
