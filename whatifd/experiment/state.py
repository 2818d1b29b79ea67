"""A run so far, and what the verdict needs to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whatifd.base.usage import Usage
from whatifd.errors import RunStoppedError
from whatifd.experiment.checks.exercise import control_method, exercise_findings
from whatifd.experiment.checks.repeated_calls import repeated_call_findings
from whatifd.experiment.checks.replays import run_findings
from whatifd.experiment.checks.sample import input_findings
from whatifd.experiment.checks.scorer import policy_advice, scorer_findings
from whatifd.experiment.earlier import EarlierRuns
from whatifd.experiment.evidence import arm_stats, failures_of
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.results import CaseResult, Suite
from whatifd.experiment.setup import Setup
from whatifd.experiment.unknown_names import UnknownNames
from whatifd.impact.records import ImpactReport
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Decision, Facts
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.records import Finding


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on.

    `outcomes` has one for each result, with earlier runs' repeats, and `own` without.
    """

    suite: Suite
    own: list[Outcome]
    outcomes: list[Outcome]
    judged: list[Outcome]
    facts: Facts

    def decide(self) -> Decision:
        return decide(self.judged, self.facts)


@dataclass
class Run:
    """A run so far. `stop` is why it could not finish."""

    setup: Setup
    options: ForkOptions
    earlier: EarlierRuns
    plans: dict[str, CohortPlan] = field(default_factory=dict)
    results: list[CaseResult] = field(default_factory=list)
    impact: ImpactReport | None = None
    stop: RunStoppedError | None = None
    unknown_names: UnknownNames = field(default_factory=UnknownNames)

    def evidence(self) -> Evidence:
        self.unknown_names.hide(self.setup.work.config, self.results)
        suite = Suite(self.setup.work.config, self.results)
        own = [suite.outcome(result) for result in self.results]
        outcomes, notes = (own, []) if self.stop else self.earlier.add_to(own, self.results)
        judged = [
            outcome for outcome, result in zip(outcomes, self.results, strict=True) if not result.is_new
        ]
        return Evidence(suite, own, outcomes, judged, self._facts(suite, outcomes, notes))

    def _facts(self, suite: Suite, outcomes: Sequence[Outcome], notes: list[Finding]) -> Facts:
        work, origin = self.setup.work, self.setup.selection.origin
        config, stop = work.config, self.stop
        traces = {result.case.trace.trace_id: result.case.trace for result in self.results}.values()
        arms = list(arm_stats(self.results))
        findings = [
            *(
                [Finding(code=stop.code, severity="blocks_all", message=stop.cause, fix=stop.fix)]
                if stop
                else ()
            ),
            *exercise_findings(work, self.results),
            *self.setup.selection.findings,
            *input_findings(work, origin, self.results),
            *run_findings(work, arms),
            *repeated_call_findings(config, self.results),
            *scorer_findings(work, self.results, self.setup.runtime.fingerprints),
            *notes,
        ]
        used, name = _full_price(self.results), origin.score_name or ""
        repeats = max(len(outcome.scores.candidate) for outcome in outcomes)
        return Facts(
            shape=config.experiment_shape,
            policy=config.decision,
            floor=config.trust_floor,
            seed=config.selection.seed,
            plans=dict(self.plans),
            control=control_method(work, self.results).model_copy(update={"repeats": repeats}),
            metrics=suite.metrics,
            arms=arms,
            cache=work.cache_summary,
            failures=list(failures_of(self.results)),
            production_scores={
                cohort: [t.scores[name] for t in traces if t.cohort == cohort and name in t.scores]
                for cohort in config.cohorts
            },
            tagged_failures=sum(trace.cohort == "baseline" and "failure" in trace.tags for trace in traces),
            cost_per_trace_usd=used.cost_usd and used.cost_usd / len(traces),
            calls_per_trace=used.model_calls / len(traces),
            can_recheck=work.control.is_replayed,
            accepts_gap=config.control.accept_gap,
            own_repeats=config.target.repeats,
            advice_on_harm=policy_advice(work),
            findings=findings,
        )


def _full_price(results: Sequence[CaseResult]) -> Usage:
    """What the results cost when they were made, in this run or an earlier one."""
    attempts = [attempt for result in results for _, attempt in result.attempts()]
    grades = {id(grade): grade.usage for attempt in attempts for grade in attempt.grades.values()}
    return sum(
        [*grades.values(), *(a.replay.usage for a in attempts if a.replay and a.replay.usage)], Usage()
    )
