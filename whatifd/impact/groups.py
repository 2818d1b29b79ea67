"""A run whose traces are sampled and judged in groups, by how hard the change touches them.

Structure cannot say that a trace is safe, and in one sample each group would dilute the others' harm.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from whatifd.config.source import CohortConfig
from whatifd.errors import SourceError
from whatifd.experiment.looks import Looks
from whatifd.experiment.run import Evidence, Run
from whatifd.experiment.selection import Origin, Selection
from whatifd.experiment.task import Task
from whatifd.impact.assess import Assessor
from whatifd.replay.case import Case
from whatifd.replay.cases import cases_of
from whatifd.replay.variant import UnreplayableError
from whatifd.stats import look_sizes
from whatifd.traces.matching import ranks
from whatifd.traces.trace import Trace
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Decision, Facts
from whatifd.verdict.narrow import NarrowHarm
from whatifd.verdict.outcome import Arm, Outcome
from whatifd.verdict.records import Finding
from whatifd.verdict.sample_size import too_small

_AFFECTED = "high or medium"
_GROUPS = {"high": _AFFECTED, "medium": _AFFECTED, "low": "low", None: "untouched"}
_LIMITS = CohortConfig(limit=30, max_limit=160)
_KEPT_FOR_EACH = 5  # Traces kept for each one wanted, since some cannot be replayed.
_VERDICTS = ("dont_ship", "inconclusive", "ship")


class GroupSelection(Selection):
    """Each group's traces, in the seeded order. A group takes the place of a cohort."""

    def __init__(self, run: Run, assessor: Assessor, traces: Iterable[Trace]) -> None:
        super().__init__(run.config, run.options, run.session.journal, run.arms, assessor)
        cohort, seed = run.config.selection.baseline_cohort, run.config.selection.seed
        self.limits = _LIMITS if cohort.model_fields_set.isdisjoint({"limit", "max_limit"}) else cohort
        self.origin = Origin("the traces that whatifd impact read", dict.fromkeys(_GROUPS.values(), 0))
        kept = _KEPT_FOR_EACH * (self.limits.max_limit or self.limits.limit)
        queues: dict[str, list[tuple[int, Trace]]] = {group: [] for group in _GROUPS.values()}
        for trace in (trace for trace in traces if trace.conversation):
            queue = queues[group := _GROUPS[assessor.severity(trace)]]
            self.origin.matched[group] += 1
            queue.append((ranks([trace.trace_id], seed)[0], replace(trace, cohort="baseline")))
            if len(queue) > 2 * kept:
                queue[:] = _first(queue, kept)
        self._streams = {
            group: self._replayable(run, assessor, _first(queue, kept)) for group, queue in queues.items()
        }
        self.taken: dict[str, list[list[Case]]] = {group: [] for group in queues}

    def take(self, cohort: str, count: int) -> list[list[Case]]:
        taken = self.taken[cohort]
        while len(taken) < count and (cases := next(self._streams[cohort], None)):
            taken.append(cases)
        return taken[:count]

    def _replayable(
        self, run: Run, assessor: Assessor, queue: list[tuple[int, Trace]]
    ) -> Iterator[list[Case]]:
        config, arms = run.config, run.arms
        for _, trace in queue:
            try:
                if reason := trace.why_unreplayable:
                    raise UnreplayableError(reason)
                cases = cases_of(
                    trace,
                    turns=config.source.turns,
                    fork=config.target.fork,
                    seed=config.selection.seed,
                    among=assessor.affected_turns(trace),
                )
                for case in cases:
                    for runner in (
                        (arms.candidate, arms.control) if arms.choice.is_replayed else [arms.candidate]
                    ):
                        runner.job(case)
            except UnreplayableError as error:
                self.origin.unreplayable[trace.trace_id] = str(error)
            else:
                yield cases


def _first(queue: list[tuple[int, Trace]], count: int) -> list[tuple[int, Trace]]:
    return sorted(queue, key=lambda entry: entry[0])[:count]


@dataclass(frozen=True)
class GroupEvidence(Evidence):
    """Each outcome's cohort is its group."""

    def decide(self) -> Decision:
        """Each group is a regression check, and the worst verdict stands.

        A group that is only touched lightly, and is too small for a verdict, must not have fallen.
        """
        facts = self.facts
        groups = {
            name: [replace(o, cohort="baseline") for o in self.outcomes if o.cohort == name]
            for name in facts.plans
        }
        judged = [
            name
            for name, plan in facts.plans.items()
            if name == _AFFECTED or not too_small("baseline", plan.sizes, facts.policy, facts.floor)
        ] or [max(groups, key=lambda name: len(groups[name]))]
        small = [_judge_small(name, groups[name], facts) for name in groups if name not in judged]
        shared = [*facts.findings, *(finding for finding, _ in small if finding)]
        decisions = {
            name: decide(groups[name], replace(facts, plans={"baseline": facts.plans[name]}, findings=shared))
            for name in judged
        }
        decision = _worst([_named(each, name, shared) for name, each in decisions.items()])
        if decision.verdict_state == "dont_ship" or not facts.can_recheck:
            return decision
        doubts = [each for _, rechecks in small for each in rechecks]
        return replace(decision, rechecks=[*decision.rechecks, *doubts])


def _judge_small(
    name: str, outcomes: Sequence[Outcome], facts: Facts
) -> tuple[Finding | None, list[tuple[Outcome, Arm]]]:
    """As the few cases that a key of `change` reaches are judged. Gives the rechecks that it needs too."""
    facts = replace(facts, plans={}, is_probed=False, reached={name: {outcome.key for outcome in outcomes}})
    narrow = NarrowHarm(Cohort("baseline", outcomes, facts))
    if not (fall := narrow.falls.get(name)) or fall.state not in ("fallen", "harmed"):
        return None, narrow.rechecks
    message = f"The {name} traces are too few for a verdict, but they moved by {-fall.drop:+.3f}."
    fix = "Read them in whatifd view, and mend the change."
    return Finding(code="changed_cases_fell", severity="blocks_ship", message=message, fix=fix), []


def _named(decision: Decision, group: str, shared: Sequence[Finding]) -> Decision:
    """The decision, with its group in place of the baseline cohort."""
    label = f"On the {group} traces: "
    is_own = decision.verdict_state == "ship" or decision.findings[0] not in shared
    return replace(
        decision,
        summary=label + decision.summary if is_own else decision.summary,
        cohort_results=[result.model_copy(update={"name": group}) for result in decision.cohort_results],
        findings=[
            f if f in shared else f.model_copy(update={"message": label + f.message, "cohort": group})
            for f in decision.findings
        ],
        undecided=[group for _ in decision.undecided],
    )


def _worst(decisions: list[Decision]) -> Decision:
    ranked = sorted(decisions, key=lambda decision: _VERDICTS.index(decision.verdict_state))
    worst, findings = ranked[0], [finding for each in ranked for finding in each.findings]
    still_open = [worst] if worst.verdict_state == "dont_ship" else decisions
    return replace(
        worst,
        summary=" ".join(each.summary for each in ranked) if worst.verdict_state == "ship" else worst.summary,
        cohort_results=[result for each in decisions for result in each.cohort_results],
        findings=[finding for n, finding in enumerate(findings) if finding not in findings[:n]],
        rechecks=[recheck for each in still_open for recheck in each.rechecks],
        undecided=[group for each in still_open for group in each.undecided],
    )


class GroupLooks(Looks):
    selection: GroupSelection

    def first(self) -> list[Task]:
        tasks, limits = [], self.selection.limits
        for group, matched in self.selection.origin.matched.items():
            most = min(limits.max_limit or limits.limit, matched)
            if self.selection.take(group, 1):
                tasks += self.take(group, CohortPlan(look_sizes(min(limits.limit, most), most)))
            elif matched and group == _AFFECTED:  # The other groups say nothing of these.
                raise SourceError(f"No affected trace can be replayed: {self.selection.origin.reasons}.")
        if not tasks:
            raise SourceError(f"No trace can be replayed: {self.selection.origin.reasons}.")
        return tasks


@dataclass(kw_only=True)
class GroupRun(Run):
    """A fork's looks, rechecks and checks, with groups for cohorts."""

    _looks_type = GroupLooks
    selection: GroupSelection

    async def probe(self) -> bool:
        """The groups already hold the traces that are nearest to the change."""
        return False

    def evidence(self) -> GroupEvidence:
        found = super().evidence()
        group_of = {
            cases[0].trace.trace_id: group for group, taken in self.selection.taken.items() for cases in taken
        }
        outcomes = [replace(outcome, cohort=group_of[outcome.trace_id]) for outcome in found.outcomes]
        facts = replace(found.facts, shape="regression_check")
        return replace(GroupEvidence(**vars(found)), outcomes=outcomes, facts=facts)
