"""A fork so far: the steps that its verdict asks for, and the evidence for that verdict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median_high
from typing import ClassVar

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
from whatifd.experiment.checks.turn_growth import TURNS_GREW, TurnGrowth
from whatifd.experiment.checks.unread_writes import UnreadWrites
from whatifd.experiment.earlier import EarlierRuns
from whatifd.experiment.earlier_findings import HELD_BY_PROBE
from whatifd.experiment.evidence import arm_stats
from whatifd.experiment.features import EarlierScores, Feature
from whatifd.experiment.looks import Looks
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.probes.probing import Probes
from whatifd.experiment.results import CaseResults, Pair
from whatifd.experiment.scores import NOT_CHECKED, Scores
from whatifd.experiment.selection import Selection
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.experiment.task import Task
from whatifd.experiment.unknown_names import UnknownNames
from whatifd.replay.case import Case, traces_of
from whatifd.types.manifest import RunManifest
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.observed import CacheSummary
from whatifd.verdict.outcome import CaseKey, Outcome
from whatifd.verdict.recordings import recordings_needed
from whatifd.verdict.records import Finding

# A probe may reach the edit that the sample did not, clear the slice, or find an earlier run's harm again.
_FOR_PROBES_TO_SETTLE = (NOT_EXERCISED, "slice_suspect", HELD_BY_PROBE.code)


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
    candidates that share the chance of a wrong Ship.
    """

    _looks_type: ClassVar[type[Looks]] = Looks

    session: Session
    options: ForkOptions
    arms: Arms
    selection: Selection
    features: Sequence[Feature]
    earlier_scores: EarlierScores | None
    runtime: RunManifest
    signature: str
    stop: RunStoppedError | None = None
    is_kept: bool = True
    is_checked: bool = False
    rivals: int = 1

    def __post_init__(self) -> None:
        self.config = self.arms.config
        self.looks = self._new_looks()
        self.earlier = EarlierRuns(self.session, self.arms, self.runtime)
        self.probes = Probes(self.session, self.arms, self.earlier_scores)
        self._unread_writes = UnreadWrites(self.session, self.arms)
        self._simulation = SimulationCheck(self.session, self.arms)
        self._unknown_names = UnknownNames()
        self.warnings: list[str] = []
        self._first: list[Task] = []
        self._has_spent, self._seen_by_canaries = False, 0

    def _new_looks(self) -> Looks:
        return self._looks_type(self.session, self.arms, self.selection, self.earlier_scores, self.limits)

    @property
    def pairs(self) -> list[Pair]:
        return list(map(self.looks.pair, self.looks.results))

    @property
    def cases(self) -> list[Case]:
        return [result.case for result in self.looks.results]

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
        self.looks, self._first = self._new_looks(), []
        self._first = self.looks.first()
        self.warnings = preflight(self.arms, self.selection.origin, self.cases)
        return self._first

    async def pilot(self, traces: int) -> None:
        """Run only the baseline's first few traces. The first look takes those results up again."""
        tasks = [task for task in self.begin() if task.result.case.cohort == "baseline"]
        first = {trace.trace_id for trace in traces_of(task.result.case for task in tasks)[:traces]}
        tasks = [task for task in tasks if task.result.case.trace.trace_id in first]
        self.looks.results, self._first = [task.result for task in tasks], []
        with self._stopping():
            await self.session.finish(tasks)

    async def grow(self) -> bool:
        """As `look`, but the first cohort takes its next look even if the verdict needs none."""
        if await self.look():
            return True
        name, plan = next(iter(self.looks.plans.items()))
        with self._stopping():
            if plan.has_more_traces and not (self.stop or self.is_checked):
                earlier = self.evidence().decide().cohort_results[0].looks
                await self.looks.finish(self.looks.take(name, plan.following(earlier)))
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
                await self.looks.finish(tasks)
                return True
        return False

    async def settle(self) -> None:
        """Do all that the verdict asks for. If that is cut short, as by the budget, `stop` says why."""
        if self.is_checked:
            return
        with self._stopping():
            await self._settle_sample()
            if not self.stop and await self.probe():
                await self._settle_sample()  # The probes may have lifted a block, or left a slice to recheck.
            writes = {} if self.stop else self._unread_writes.among([*self.pairs, *self.probes.pairs])
            if writes and self._if_checked().decide().verdict_state == "ship":
                await self._unread_writes.complete(writes)
            self.is_checked = not self.stop

    async def _settle_sample(self) -> None:
        await self._look_and_check()
        while not self.stop and (tasks := self.looks.repeat(self._repeats_wanted())):
            await self.looks.finish(tasks)
            await self._look_and_check()

    def _repeats_wanted(self) -> dict[CaseKey, int]:
        """How many repeats the cases need, for a doubt that their scores do not raise."""
        wanted = TurnGrowth(self.config, self.pairs).repeats_wanted()
        return wanted if wanted and may_ship(self._if_checked().decide(), but_for=TURNS_GREW) else {}

    async def _look_and_check(self) -> None:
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

    def next_tasks(self) -> list[Task] | None:
        """The rechecks or the next look that the verdict asks for, or `None` once it is final."""
        evidence = self._if_checked()
        decision = evidence.decide()
        if needed := recordings_needed(evidence.outcomes, evidence.facts, decision):
            return self.looks.score_recordings(needed)
        if decision.rechecks:
            return self.looks.recheck([(outcome.key, arm) for outcome, arm in decision.rechecks])
        tasks = []
        for cohort in decision.cohort_results:
            plan = self.looks.plans[cohort.name]
            # The traces of an earlier report that come last may be the ones that blocked it.
            has_listed = self.options.from_report and plan.has_more_traces
            is_behind = has_listed or (self._wants_more and plan.can_grow)
            if cohort.name in decision.undecided or (is_behind and decision.verdict_state != "dont_ship"):
                tasks += self.looks.take(cohort.name, plan.following(cohort.looks))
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
        await self.session.finish([self.session.plan(result, self.looks.variants[:1]) for _, result in lone])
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
        own, facts = list(map(suite.outcome, pairs)), Scores(config).facts(pairs, suite)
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
            *unreplayable_findings(config, origin, traces),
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
            plans=dict(self.looks.plans),
            control=control_method(arms, self.exercising).model_copy(update={"repeats": repeats}),
            cache=CacheSummary(mode=config.scorer.cache_mode, **self.session.store.counts),
            production_scores={
                cohort: [t.scores[name] for t in traces if t.cohort == cohort and name in t.scores]
                for cohort in config.cohorts
            },
            is_probed=self.is_probed,
            can_recheck=arms.choice.is_replayed,
            own_repeats=config.target.repeats,
            revisited=dict(self.looks.revisited),
            reached=reached,
            rivals=self.rivals,
            advice_on_harm=policy_advice(arms),
            findings=findings,
        )
        if not self.stop:
            facts = self.probes.add_to(facts, self.selection.unreplayable_turns)
        return Evidence(pairs, suite, own, outcomes, facts)


def may_ship(decision: Decision, *, but_for: str | None = None) -> bool:
    """Whether nothing blocks it but what the probes may settle, and the finding of that code."""
    return all(f.code in (*_FOR_PROBES_TO_SETTLE, but_for) for f in decision.findings if f.blocks)


def _stopped(stop: RunStoppedError) -> Finding:
    return Finding(code=stop.code, severity="blocks_all", message=stop.cause, fix=stop.fix)
