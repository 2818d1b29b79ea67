"""Earlier runs of the same experiment, whose scores join this run's as repeats.

Otherwise each run would be a fresh chance for a harmful change to pass by luck.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.base.home import home_of
from whatifd.experiment.arms import Arms
from whatifd.experiment.earlier_findings import (
    ACCEPTED_BEFORE,
    HARM_ACCEPTED,
    HELD_BY_PROBE,
    NOT_SETTLED,
    earlier_note,
    harm_left_out,
)
from whatifd.experiment.open_harm import Work, hashed_parts
from whatifd.experiment.other_cases import move_of, passes_together
from whatifd.experiment.pooling import (
    ARMS,
    by_id,
    differs,
    has_risen,
    ids_of,
    is_comparable,
    level_of,
    saw_harm,
    with_repeats,
    worse_elsewhere,
)
from whatifd.experiment.results import Attempt, Pair, key_of
from whatifd.experiment.session import Session
from whatifd.experiment.suite import Suite
from whatifd.replay.case import Case
from whatifd.store.database import DAY_S
from whatifd.store.fallen_traces import keep_traces, kept_traces
from whatifd.store.repeats import (
    ArmRepeats,
    CaseMove,
    Fall,
    Repeat,
    RunScores,
    earlier_scores,
    save_scores,
    stored_runs,
)
from whatifd.traces.adapters import find_traces
from whatifd.traces.trace import Trace
from whatifd.types.manifest import RunManifest
from whatifd.verdict.outcome import Arm, CaseKey, Causes, Outcome
from whatifd.verdict.records import Finding, VerdictState

# A baseline is there to catch drift from one day to the next, which earlier days' scores would dilute.
_BASELINE_DAYS = 0.5
_MOST_FALLS = 24
# A case that fails only half of the time seldom fails this often in a row.
_STEADY = 7


class EarlierRuns:
    """Reads the earlier runs, and writes this one.

    `wants_more` says whether, at the last `add_to`, one that did not ship had seen harm in other cases.
    `harmed` holds the runs in which cases got worse, whatever their experiment. `narrow_to` leaves only
    those that this one must answer for.
    """

    def __init__(self, session: Session, arms: Arms, runtime: RunManifest) -> None:
        config, mode = session.config, arms.choice.mode
        self.wants_more, self._arms = False, arms
        experiment = session.keys.experiment(arms.control, arms.candidate, mode=mode)
        self._config, self._journal, self._is_replayed = config, session.journal, arms.choice.is_replayed
        self._place = config.folder, experiment, session.journal.run_id
        days = _BASELINE_DAYS if mode == "baseline" else config.trust_floor.max_cache_age_days
        self._records = earlier_scores(*self._place, max_age_s=days * DAY_S)
        self.gates = [metric.name for metric in config.scorer.all_metrics if metric.gate]
        self._series = digest(config.experiment)[:16]
        self._branch, self._commit = runtime.branch and digest(runtime.branch)[:16], runtime.commit
        project = config.folder.resolve()
        self._work = Work(project=project, series=self._series, branch=self._branch, experiment=experiment)
        projects = {project, *git.folders_holding(project, home_of(project).name)}
        stored = [s for s in stored_runs(projects, max_age_s=days * DAY_S) if s.run != session.journal.run_id]
        self._asks, self._last_asked = config.history.accept_earlier_harm, self._work.last_asked(stored)
        # Left in a config or a workflow, it would make each run a fresh chance.
        self._accepts_harm = self._asks and not self._last_asked
        self._starts_again = self._accepts_harm or not session.journal.reads
        self._stored = [] if self._accepts_harm else stored
        blocked = ((each, each.scores()) for each in self._stored if each.summary.verdict != "ship")
        self._blocked = [(each, scores) for each, scores in blocked if saw_harm(scores)]
        self.harmed = [scores for _, scores in self._blocked]
        self._parts, self._of_other_work = frozenset[str](), list[RunScores]()

    def narrow_to(self, cases: Sequence[Case]) -> None:
        """What the change consists of shows only on some cases."""
        self._parts = hashed_parts(self._arms, cases)
        work, ids = replace(self._work, parts=self._parts), {digest(key_of(case))[:16] for case in cases}
        still_open = [
            (run, scores)
            for run, scores in self._blocked
            if scores in self.harmed and work.answers_for(run, self._stored)
        ]
        self.harmed = [scores for _, scores in still_open]
        self._of_other_work = [
            scores
            for run, scores in still_open
            if not self._follows(scores)
            or (run.project != work.project and ids.isdisjoint(ids_of(scores.cases)))
        ]

    def add_to(
        self, outcomes: Sequence[Outcome], results: Sequence[Pair]
    ) -> tuple[list[Outcome], list[Finding]]:
        """The outcomes with earlier runs' repeats after their own, and a note of those runs."""
        findings = [HARM_ACCEPTED if self._accepts_harm else ACCEPTED_BEFORE] if self._asks else []
        if not self._records:
            return list(outcomes), findings
        own, rechecks = _cases(outcomes, results), _rechecks(outcomes, results)
        records, usable, alike = self._sorted(own)
        pooled = [
            with_repeats(
                outcome,
                [each[key] for each in (own, rechecks) if key in each],
                [each[key] for record in alike for each in (record.cases, record.rechecks) if key in each],
            )
            for outcome, key in zip(outcomes, map(_key, results), strict=True)
        ]
        has_others = any(ids_of(record.cases) - ids_of(own) for record in alike)
        was_added = has_others or any(new is not old for new, old in zip(pooled, outcomes, strict=True))
        if was_added or len(alike) < len(records):
            findings.append(earlier_note(records, len(alike) if was_added else 0, len(usable) - len(alike)))
        held_back = [record for record in alike if record.verdict != "ship"]
        overlapping = [record for record in held_back if not own.keys().isdisjoint(record.cases)]
        self.wants_more = bool(worse_elsewhere(overlapping, own))
        if count := worse_elsewhere([record for record in alike if record.verdict == "dont_ship"], own):
            findings.append(harm_left_out(count))
        elif held_back and has_others and self._passes_only_alone(self._moves(outcomes, results), alike):
            self.wants_more = True
            findings.append(NOT_SETTLED)
        if any(record.by_probe for record in held_back):
            findings.append(HELD_BY_PROBE)
        return pooled, findings

    def not_shown_mended(self, outcomes: Sequence[Outcome], results: Sequence[Pair]) -> list[RunScores]:
        """The `harmed` runs that do not count here, and that today's candidate does not plainly beat."""
        own = _cases(outcomes, results)
        return [each for each in self._unpooled(own) if not has_risen(by_id(each.cases), by_id(own))]

    def of_this_work(self, runs: Sequence[RunScores]) -> list[RunScores]:
        """Without another branch's that is not in this one's history, or another folder's on other cases."""
        return [each for each in runs if each not in self._of_other_work]

    def falls_to_retry(
        self, outcomes: Sequence[Outcome], results: Sequence[Pair]
    ) -> list[tuple[RunScores, list[Fall]]]:
        """Each `harmed` run that would hold this one back but for edits, with its falls that this lacks.

        All of its falls count if it is another branch's, since that adds no repeats. So they do against a
        control that is not replayed, where a few may be the agent's own failures.
        """
        held, moves = {each.key for each in results if not each.is_new}, self._moves(outcomes, results)
        found = []
        for each in sorted(self._unpooled(_cases(outcomes, results)), key=lambda each: not each.found_harm):
            falls = [fall for fall in each.falls if fall.key not in held or each in self._of_other_work]
            if falls and (each.found_harm or self._passes_only_alone(moves, [each])):
                found.append((each, falls if self._is_replayed else each.falls))
        return found

    def cases_in_doubt(
        self, runs: Sequence[RunScores], outcomes: Sequence[Outcome], results: Sequence[Pair]
    ) -> set[CaseKey]:
        """The cases that fell in those runs, but not one that failed steadily then and never does now."""
        own, ids = by_id(_cases(outcomes, results)), {result.key: _case_id(result) for result in results}
        doubted = set()
        for each in runs:
            earlier = by_id(each.cases)
            for fall in (fall for fall in each.falls if ids.get(fall.key) in earlier):
                before, now = (
                    [level_of([repeat], fall.score) for repeat in cases[ids[fall.key]]["candidate"]]
                    for cases in (earlier, own)
                )
                if len(before) < _STEADY or max(before) >= min(now, default=-1):
                    doubted.add(fall.key)
        return doubted

    def record(
        self,
        verdict: VerdictState,
        outcomes: Sequence[Outcome],
        results: Sequence[Pair],
        *,
        probed: Sequence[Pair] = (),
        by_probe: bool = False,
        is_kept: bool = True,
    ) -> None:
        """`outcomes` hold only this run's repeats. The traces that fell go into the store.

        `by_probe` says that a probe found harm, or was left falling.
        """
        scores = RunScores(
            created=time.time(),
            verdict=verdict,
            starts_again=self._starts_again,
            accepts_harm=self._accepts_harm,
            asked_to_accept=self._asks,
            series=self._series,
            parts=self._parts,
            cases=_cases(outcomes, results),
            rechecks=_rechecks(outcomes, results),
            moves=self._moves(outcomes, results),
            by_probe=by_probe,
            falls=[] if verdict == "ship" else self._falls(outcomes, results, probed),
            is_kept=is_kept,
            branch=self._branch,
            commit=self._commit,
        )
        if saw_harm(scores) and not self._config.source.fixed_set:
            traces = {pair.case.trace.trace_id: pair.case.trace for pair in (*results, *probed)}
            keep_traces(self._journal, self._series, (traces[fall.trace_id] for fall in scores.falls))
        last = self._records[0] if self._records and self._asks == self._last_asked else None
        # One that equals the last reused everything.
        if not last or scores != replace(last, created=scores.created, starts_again=scores.starts_again):
            save_scores(*self._place, scores)

    def traces_of(self, falls: Sequence[Fall]) -> dict[str, Trace]:
        """From the source, or else as this config stored them. Another's may not be meant for its models."""
        ids = dict.fromkeys(fall.trace_id for fall in falls)
        return kept_traces(self._journal, self._series, ids) | find_traces(self._config, ids).traces

    def _follows(self, earlier: RunScores) -> bool:
        """Whether this run is on that one's branch, or on one made from it, or keeps a part of its change."""
        if earlier.branch == self._branch or not earlier.commit or earlier.parts & self._parts:
            return True
        return git.is_in_history(self._config.folder, earlier.commit)

    def _sorted(self, own: dict[str, ArmRepeats]) -> tuple[list[RunScores], list[RunScores], list[RunScores]]:
        """The experiment's comparable runs, those since a restart, and those that also score alike."""
        records = [record for record in self._records if is_comparable(record.cases, own)]
        usable = [] if self._starts_again else list(_since_restart(records))
        alike = [record for record in usable if not any(differs(record.cases, own, arm) for arm in ARMS)]
        return records, usable, alike

    def _unpooled(self, own: dict[str, ArmRepeats]) -> list[RunScores]:
        *_, alike = self._sorted(own)
        return [record for record in self.harmed if record not in alike]

    def _falls(
        self, outcomes: Sequence[Outcome], results: Sequence[Pair], probed: Sequence[Pair]
    ) -> list[Fall]:
        suite, depths = Suite(self._config, [*results, *probed]), dict[Fall, float]()
        for outcome in (*outcomes, *map(suite.outcome, probed)):
            deltas = move_of(outcome, self.gates).deltas
            name = min(deltas, key=deltas.__getitem__, default="")
            if deltas.get(name, 0) < -self._config.decision.critical_mean_drop:
                depths[Fall(*outcome.key, name)] = deltas[name]
        return sorted(depths, key=depths.__getitem__)[:_MOST_FALLS]

    def _passes_only_alone(self, own: dict[str, CaseMove], records: list[RunScores]) -> bool:
        policy = self._config.decision
        earlier = [{case: move for case, move in each.moves.items() if case not in own} for each in records]
        return passes_together([own], policy) and not passes_together([own, *earlier], policy)

    def _moves(self, outcomes: Sequence[Outcome], results: Sequence[Pair]) -> dict[str, CaseMove]:
        return {
            _case_id(result): move_of(outcome, self.gates)
            for outcome, result in zip(outcomes, results, strict=True)
            if outcome.cohort == "baseline" and not result.is_new
        }


def _case_id(result: Pair) -> str:
    return digest(result.key)[:16]


def _key(result: Pair) -> str:
    """Which case it is, and then all that its scores rest on."""
    case = result.case
    scored_by = (case.trace.expected, case.recorded, case.trace.metadata)
    return f"{_case_id(result)}:{digest(result.control[0].key, result.candidate[0].key, scored_by)}"


def _cases(outcomes: Sequence[Outcome], results: Sequence[Pair]) -> dict[str, ArmRepeats]:
    return {
        _key(result): {arm: list(_repeats(outcome, arm, getattr(result, arm))) for arm in ARMS}
        for outcome, result in zip(outcomes, results, strict=True)
    }


def _rechecks(outcomes: Sequence[Outcome], results: Sequence[Pair]) -> dict[str, ArmRepeats]:
    """Only in pairs. A control alone is rechecked because it scored low, so those would raise its mean."""
    return {
        _key(result): {arm: list(_repeats(outcome, arm, result.again[arm][:pairs], "_again")) for arm in ARMS}
        for outcome, result in zip(outcomes, results, strict=True)
        if (pairs := min(len(result.again[arm]) for arm in ARMS))
    }


def _repeats(outcome: Outcome, arm: Arm, attempts: list[Attempt], suffix: str = "") -> Iterator[Repeat]:
    causes = outcome.causes or Causes()
    every = {"": outcome.scores, **(outcome.metrics or {})}
    for index, attempt in enumerate(attempts):
        if attempt.run and not attempt.is_lost:
            scores = {name: getattr(each, arm + suffix)[index] for name, each in every.items()}
            yield Repeat(f"{attempt.run}:{index}{suffix}", scores, getattr(causes, arm))


def _since_restart(records: list[RunScores]) -> Iterator[RunScores]:
    for record in records:
        yield record
        if record.starts_again:
            return
