"""A fork so far: its looks, its rechecks, and the evidence for its verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import median_high

from whatifd.base.faults import Fault
from whatifd.errors import RunStoppedError, SourceError
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.applied import NOT_EXERCISED
from whatifd.experiment.checks.canary import try_canaries
from whatifd.experiment.checks.exercise import control_method, exercise_findings
from whatifd.experiment.checks.preflight import preflight
from whatifd.experiment.checks.reach import reach_findings, reached_cases
from whatifd.experiment.checks.repeated_calls import repeated_call_findings
from whatifd.experiment.checks.replays import run_findings
from whatifd.experiment.checks.sample import unreplayable_findings
from whatifd.experiment.checks.scorer import policy_advice, scorer_findings
from whatifd.experiment.checks.simulation import SimulationCheck
from whatifd.experiment.checks.unread_writes import UnreadWrites
from whatifd.experiment.earlier import EarlierRuns
from whatifd.experiment.earlier_findings import HELD_BY_PROBE
from whatifd.experiment.evidence import arm_stats
from whatifd.experiment.features import EarlierScores, Feature
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.probes.probing import Probes
from whatifd.experiment.results import Attempt, CaseResults, Pair
from whatifd.experiment.revisit import visits
from whatifd.experiment.scores import NOT_CHECKED, Scores
from whatifd.experiment.selection import Selection
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task, reference_of
from whatifd.experiment.unknown_names import UnknownNames
from whatifd.replay.case import Case, Replay, traces_of
from whatifd.replay.variant import Variant
from whatifd.types.manifest import RunManifest
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import CohortPlan, Decision, Facts
from whatifd.verdict.observed import CacheSummary
from whatifd.verdict.outcome import Arm, CaseKey, Outcome
from whatifd.verdict.recordings import recordings_needed
from whatifd.verdict.records import Finding
from whatifd.verdict.schedule import plan_for, with_revisit

# A probe may reach the edit that the sample did not, clear the slice, or find an earlier run's harm again.
_FOR_PROBES_TO_SETTLE = (NOT_EXERCISED, "slice_suspect", HELD_BY_PROBE.code)
_NO_RECORDING = Fault(kind="unknown", code="no_recording", summary="no recorded output or expected answer")


@dataclass(frozen=True)
class Evidence:
    """`outcomes` has one for each pair, with earlier runs' repeats, and `own` has them without."""

    pairs: list[Pair]
    suite: Suite
    own: list[Outcome]
    outcomes: list[Outcome]
    facts: Facts

    def decide(self) -> Decision:
        judged = [outcome for outcome, pair in zip(self.outcomes, self.pairs, strict=True) if not pair.is_new]
        return decide(judged, self.facts)


@dataclass(kw_only=True)
class Run:
    """One candidate against the control. It cannot Ship until `settle` has made every check.

    `signature` is stored when the run ends, and `stop` is why it could not. `rivals` is the number of
    candidates that share the chance of a wrong Ship. `further_turns` are the cases that a revisit added.
    """

    session: Session
    options: ForkOptions
    arms: Arms
    selection: Selection
    features: Sequence[Feature]
    earlier_scores: EarlierScores | None
    runtime: RunManifest
    signature: str
    plans: dict[str, CohortPlan] = field(default_factory=dict)
    stop: RunStoppedError | None = None
    is_kept: bool = True
    is_checked: bool = False
    rivals: int = 1

    def __post_init__(self) -> None:
        self.config, self.scores = self.arms.config, Scores(self.arms.config)
        self.earlier = EarlierRuns(self.session, self.arms, self.runtime)
        self.probes = Probes(self.session, self.arms, self.earlier_scores)
        self._variants = self.arms.variant("control"), self.arms.variant("candidate")
        self._unread_writes = UnreadWrites(self.session, self.arms)
        self._simulation = SimulationCheck(self.session, self.arms)
        self._unknown_names = UnknownNames()
        self.warnings: list[str] = []
        self.further_turns: set[CaseKey] = set()
        self._revisited: dict[CaseKey, int] = {}
        self._first: list[Task] = []
        self._has_spent, self._seen_by_canaries = False, 0

    @property
    def pairs(self) -> list[Pair]:
        return self.scores.pairs(*self._variants)

    @property
    def cases(self) -> list[Case]:
        return [result.case for result in self.scores.results]

    @property
    def exercising(self) -> list[Pair]:
        """The pairs that show whether the change ran."""
        return [*self.pairs, *self.probes.reaching]

    @property
    def replayed(self) -> list[Pair]:
        """Every pair that was replayed to be scored, whether or not it is among the results."""
        return [*self.pairs, *self.probes.pairs]

    @property
    def is_probed(self) -> bool:
        return self.config.selection.probes and not self.options.from_report

    @property
    def _wants_more(self) -> bool:
        """Whether the cohorts must grow even if they pass."""
        return self.earlier.wants_more

    @property
    def limits(self) -> Facts:
        """What it is held to, before any result."""
        return Facts(policy=self.config.decision, floor=self.config.trust_floor, rivals=self.rivals)

    def begin(self) -> list[Task]:
        """Select the first look's traces, and give what is left to do for them, at no cost.

        Raises `ConfigError` for a change that cannot mean what it says.
        """
        self.scores.results, self._first = [], []
        self._first = self.first_look()
        self.warnings = preflight(self.arms, self.selection.origin, self.cases)
        return self._first

    async def pilot(self, traces: int) -> None:
        """Run only the baseline's first few traces. The first look takes those results up again."""
        tasks = [task for task in self.begin() if task.result.case.cohort == "baseline"]
        first = {trace.trace_id for trace in traces_of(task.result.case for task in tasks)[:traces]}
        tasks = [task for task in tasks if task.result.case.trace.trace_id in first]
        self.scores.results, self._first = [task.result for task in tasks], []
        with self._stopping():
            await self.session.finish(tasks)

    async def grow(self) -> bool:
        """As `look`, but the first cohort takes its next look even if the verdict needs none."""
        if await self.look():
            return True
        name, plan = next(iter(self.plans.items()))
        with self._stopping():
            if plan.look + 1 < len(plan.trace_sizes) and not (self.stop or self.is_checked):
                earlier = self.evidence().decide().cohort_results[0].looks
                await self._finish(self._look(name, plan.following(earlier)))
                return True
        return False

    async def look(self) -> bool:
        """Do the next look or rechecks that the sample asks for. False if there are none, or it stopped."""
        with self._stopping():
            if self.stop:
                return False
            if self._has_spent:
                tasks = self.next_tasks()
            else:
                tasks, self._has_spent = self._first or self.begin(), True
                for feature in self.features:
                    feature.prepare()
            if tasks is not None:
                await self._finish(tasks)
                return True
        return False

    async def _finish(self, tasks: Sequence[Task]) -> None:
        await self.session.finish(tasks)

    async def settle(self) -> None:
        """Do all that the verdict asks for. If that is cut short, as by the budget, `stop` says why."""
        if self.is_checked:
            return
        with self._stopping():
            await self._settle_sample()
            if not self.stop and await self.probe():
                await self._settle_sample()  # The probes may have lifted a block, or left a slice to recheck.
            if not self.stop and self._if_checked().decide().verdict_state == "ship":
                await self._unread_writes.complete([*self.pairs, *self.probes.pairs])
            self.is_checked = not self.stop

    async def _settle_sample(self) -> None:
        while True:
            while await self.look():
                pass
            if not self.stop:
                await self._simulation.complete([*self.pairs, *self.probes.pairs])
            if self.stop or len(pairs := self.exercising) == self._seen_by_canaries:
                return
            await try_canaries(self.session, self.arms, pairs)
            self._seen_by_canaries = len(pairs)
            if not self.probes.reaching:  # Only then can they lift a block.
                return

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            yield
        except RunStoppedError as stop:
            self.stop = stop
        except SourceError as error:
            if not self._has_spent:
                raise
            self.stop = RunStoppedError("source_failed", str(error), "Then run whatifd fork --resume.")

    def first_look(self) -> list[Task]:
        tasks = []
        for cohort, limits in self.config.cohorts.items():
            self.selection.take(cohort, limits.limit)
            matched = self.selection.origin.matched.get(cohort, self.selection.listed.get(cohort))
            plan = plan_for(cohort, limits.limit, limits.max_limit, matched, self.limits)
            tasks += self._look(cohort, plan)
        return tasks

    def next_tasks(self) -> list[Task] | None:
        """The rechecks or the next look that the verdict asks for, or `None` once it is final."""
        evidence = self._if_checked()
        decision = evidence.decide()
        if needed := recordings_needed(evidence.outcomes, evidence.facts, decision):
            return self._score_recordings(needed)
        if decision.rechecks:
            return self._recheck([(outcome.key, arm) for outcome, arm in decision.rechecks])
        tasks = []
        for cohort in decision.cohort_results:
            plan = self.plans[cohort.name]
            # The traces of an earlier report that come last may be the ones that blocked it.
            has_listed = self.options.from_report and plan.look + 1 < len(plan.trace_sizes)
            is_behind = has_listed or (self._wants_more and plan.can_grow)
            if cohort.name in decision.undecided or (is_behind and decision.verdict_state != "dont_ship"):
                tasks += self._look(cohort.name, plan.following(cohort.looks))
        return tasks if tasks or decision.undecided else None

    async def probe(self) -> bool:
        """Run the probes, if nothing else stands in the way of a Ship, and say whether they ran."""
        if not self.is_probed or self.arms.are_alike(self.cases):
            return False
        evidence = self._if_checked()
        decision = evidence.decide()
        if not may_ship(decision):
            return False
        every = zip(evidence.pairs, evidence.outcomes, strict=True)
        sample = [(pair, outcome) for pair, outcome in every if outcome.cohort == "baseline"]
        baseline = next(cohort for cohort in decision.cohort_results if cohort.name == "baseline")
        suspects = [each.name for each in baseline.slices if each.suspect]
        with self.selection.search() as search:
            await self.probes.run(search, self.selection.cases_at, sample, evidence.facts, suspects=suspects)
        if self.arms.choice.is_replayed and any(f.blocks for f in self._output_findings(self.probes.pairs)):
            await self._replay_probes_control()
        return True

    async def _replay_probes_control(self) -> None:
        """Probes skip the control where the candidate scores well, but it may have the same habits."""
        lone = [(p, CaseResults(p.case)) for p in self.probes.pairs if not p.control[0].replay]
        await self.session.finish([self.session.plan(result, self._variants[:1]) for _, result in lone])
        for pair, result in lone:
            pair.control[:] = result.repeats["control"]

    def _output_findings(self, pairs: Sequence[Pair], suite: Suite | None = None) -> list[Finding]:
        """What the scores cannot show: repeated calls, and outputs that no scorer read."""
        if not pairs:
            return []
        suite = suite or Suite(self.config, pairs)
        return [*repeated_call_findings(self.config, pairs), *scorer_findings(self.arms, pairs, suite)]

    def _if_checked(self) -> Evidence:
        """The evidence as it would stand if the remaining checks found nothing."""
        found = self.evidence()
        findings = [finding for finding in found.facts.findings if finding != NOT_CHECKED]
        return replace(found, facts=replace(found.facts, findings=findings))

    def evidence(self) -> Evidence:
        config, arms, pairs, origin = self.config, self.arms, self.pairs, self.selection.origin
        tried = [*pairs, *self.probes.pairs]
        # The builtin runner serves only the tools that its request defines.
        if config.target.runs_users_code:
            self._unknown_names.hide(config, tried)
        suite = Suite(config, pairs)
        own, facts = list(map(suite.outcome, pairs)), self.scores.facts(pairs, suite)
        of_sample = self._output_findings(pairs, suite)
        # Apart, since the sample would dilute what only the probes' traces show.
        of_probes = [
            finding.model_copy(update={"message": f"On the probes' traces: {finding.message}"})
            for finding in self._output_findings(self.probes.pairs)
            if finding.blocks and not any(f.code == finding.code and f.blocks for f in of_sample)
        ]
        outcomes, notes = (own, []) if self.stop else self.earlier.add_to(own, pairs)
        traces, reached = suite.traces, reached_cases(arms, pairs)
        findings = [
            *([_stopped(self.stop)] if self.stop else ()),
            *exercise_findings(arms, self.exercising),
            *self.selection.findings,
            *unreplayable_findings(config.selection, origin, len(traces)),
            *reach_findings(reached, pairs),
            *run_findings(self.session, list(arm_stats(tried)) if self.probes.pairs else facts.arms),
            *of_sample,
            *of_probes,
            *self._unread_writes.findings,
            *([] if self.stop else self._simulation.findings(pairs, suite)),
            *(finding for feature in self.features for finding in feature.findings(pairs)),
            *notes,
            *([] if self.is_checked or self.stop else [NOT_CHECKED]),
        ]
        repeats, name = (
            median_high(len(outcome.scores.candidate) for outcome in outcomes),
            origin.score_name or "",
        )
        facts = replace(
            facts,
            plans=dict(self.plans),
            control=control_method(arms, self.exercising).model_copy(update={"repeats": repeats}),
            cache=CacheSummary(mode=config.scorer.cache_mode, **self.session.store.counts),
            production_scores={
                cohort: [t.scores[name] for t in traces if t.cohort == cohort and name in t.scores]
                for cohort in config.cohorts
            },
            is_probed=self.is_probed,
            can_recheck=arms.choice.is_replayed,
            own_repeats=config.target.repeats,
            revisited=dict(self._revisited),
            reached=reached,
            rivals=self.rivals,
            advice_on_harm=policy_advice(arms),
            findings=findings,
        )
        if not self.stop:
            facts = self.probes.add_to(facts, self.selection.unreplayable_turns)
        return Evidence(pairs, suite, own, outcomes, facts)

    def _look(self, cohort: str, plan: CohortPlan) -> list[Task]:
        """The new work of one look. Where the traces run out, only a revisit can follow."""
        if plan.is_revisit:
            self.plans[cohort] = plan
            return self._revisit(cohort, plan.sizes[-1])
        traces = self.selection.take(cohort, plan.sizes[plan.look])
        done = plan.sizes[plan.look - 1] if plan.look else 0
        if plan.look and len(traces) == done:
            plan = CohortPlan(plan.sizes[: plan.look], plan.look - 1, plan.earlier[:-1], ran_out=True)
        elif len(traces) < plan.sizes[plan.look]:
            plan = CohortPlan((*plan.sizes[: plan.look], len(traces)), plan.look, plan.earlier, ran_out=True)
        elif len(traces) == self.selection.origin.matched.get(cohort):
            plan = replace(plan, ran_out=True)
        if plan.ran_out and not plan.can_grow and cohort in self.config.cohorts:
            plan = with_revisit(cohort, plan, self.config.cohorts[cohort].max_limit, self.limits)
        self.plans[cohort] = plan
        results = [self._added(case, cohort) for cases in traces[done:] for case in cases]
        return [self.session.plan(result, self._variants) for result in results]

    def _revisit(self, cohort: str, size: int) -> list[Task]:
        tasks, results = [], [result for result in self.scores.results if result.case.cohort == cohort]
        for visit in list(visits(self.selection, results, size)):
            result = visit.result or self._added(visit.case, cohort)
            self._revisited[result.key] = repeats = visit.times * self.config.target.repeats
            if not visit.result:
                self.further_turns.add(result.key)
            tasks.append(self.session.plan_repeats(result, self._variants, repeats))
        return tasks

    def _added(self, case: Case, cohort: str) -> CaseResults:
        result = self._unplayed(case)
        result.recording_can_wait = cohort == "baseline" and self.arms.spare_recordings
        self.scores.results.append(result)
        return result

    def _score_recordings(self, cases: Collection[CaseKey]) -> list[Task]:
        results = [result for result in self.scores.results if result.key in cases]
        for result in results:
            result.recording_can_wait = False
        return [self.session.plan(result, self._variants) for result in results]

    def _unplayed(self, case: Case) -> CaseResults:
        """The case's results before any replay. A control that is not replayed is among them."""
        choice, reference = self.arms.choice, reference_of(case)
        if self.earlier_scores:
            attempts = self.earlier_scores.attempts(case)
            return CaseResults(case, repeats={"control": attempts or [Attempt()]}, is_new=attempts is None)
        if choice.is_replayed or (reference is None and choice.mode == "baseline"):
            return CaseResults.of(case)
        recorded = Attempt(reference, None if reference else Replay(fault=_NO_RECORDING))
        return CaseResults(case, recorded, {"control": [recorded] * self.config.target.repeats})

    def _recheck(self, wanted: Iterable[tuple[CaseKey, Arm]]) -> list[Task]:
        variants: defaultdict[CaseKey, list[Variant]] = defaultdict(list)
        for key, arm in wanted:
            variants[key].append(self.arms.variant(arm))
        return [
            self.session.plan_rechecks(result, variants[result.key])
            for result in self.scores.results
            if result.key in variants
        ]


def may_ship(decision: Decision) -> bool:
    """Whether nothing blocks it but what the probes may settle."""
    return all(finding.code in _FOR_PROBES_TO_SETTLE for finding in decision.findings if finding.blocks)


def _stopped(stop: RunStoppedError) -> Finding:
    return Finding(code=stop.code, severity="blocks_all", message=stop.cause, fix=stop.fix)
