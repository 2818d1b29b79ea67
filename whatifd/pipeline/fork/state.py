"""A run so far, and what the verdict needs to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whatifd.decision import CohortPlan, Facts
from whatifd.pipeline.fork.evidence import arm_stats, failures_of
from whatifd.pipeline.fork.exercise import control_method, exercise_findings
from whatifd.pipeline.fork.findings import run_findings
from whatifd.pipeline.fork.options import ForkOptions
from whatifd.pipeline.fork.results import CaseResult, Suite
from whatifd.pipeline.fork.scorer_findings import scorer_findings
from whatifd.pipeline.fork.setup import Setup
from whatifd.types.case import Usage
from whatifd.types.errors import RunStoppedError
from whatifd.types.outcome import Outcome
from whatifd.types.verdict import Finding


@dataclass
class Run:
    """A run so far. `stop` is why it could not finish."""

    setup: Setup
    options: ForkOptions
    plans: dict[str, CohortPlan] = field(default_factory=dict)
    results: list[CaseResult] = field(default_factory=list)
    stop: RunStoppedError | None = None

    def evidence_so_far(self) -> tuple[list[Outcome], Facts]:
        work, origin = self.setup.work, self.setup.selection.origin
        config, suite = work.config, Suite(work.config, self.results)
        traces = {result.case.trace.trace_id: result.case.trace for result in self.results}.values()
        arms = list(arm_stats(self.results))
        findings = [
            *(
                [Finding(code=s.code, severity="blocks_all", message=s.cause, fix=s.fix)]
                if (s := self.stop)
                else ()
            ),
            *exercise_findings(work, self.results),
            *run_findings(work, origin, arms, len(traces)),
            *scorer_findings(work, self.results, self.setup.runtime.fingerprints),
        ]
        used, name = _full_price(self.results), origin.score_name or ""
        return [suite.outcome(result) for result in self.results if not result.is_new], Facts(
            shape=config.experiment_shape,
            policy=config.decision,
            floor=config.trust_floor,
            seed=config.selection.seed,
            plans=dict(self.plans),
            control=control_method(work, self.results),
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
            findings=findings,
        )


def _full_price(results: Sequence[CaseResult]) -> Usage:
    """What the results cost when they were made, in this run or an earlier one."""
    attempts = [attempt for result in results for _, attempt in result.attempts()]
    grades = {id(grade): grade.usage for attempt in attempts for grade in attempt.grades.values()}
    return sum(
        [*grades.values(), *(a.replay.usage for a in attempts if a.replay and a.replay.usage)], Usage()
    )
