"""Earlier runs of the same experiment, whose scores join this run's as repeats.

Otherwise each run would be a fresh chance for a harmful change to pass by luck.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from statistics import fmean

from whatifd.base.hashing import digest
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Attempt, Pair
from whatifd.experiment.session import Session
from whatifd.store.database import DAY_S
from whatifd.store.repeats import ArmRepeats, Repeat, RunScores, earlier_scores, save_scores
from whatifd.verdict.outcome import Arm, ArmScores, Causes, Missing, Outcome
from whatifd.verdict.records import Finding, VerdictState

_ARMS: tuple[Arm, Arm] = ("control", "candidate")
# Two runs of one agent differ by this much once in 500 tries, over both arms.
_BEYOND_CHANCE = 0.001
# A baseline is there to catch drift from one day to the next, which earlier days' scores would dilute.
_BASELINE_DAYS = 0.5
_NAMES = {"ship": "Ship", "dont_ship": "Don't Ship", "inconclusive": "Inconclusive"}


class EarlierRuns:
    """Reads the earlier runs, and writes this one.

    `wants_more` says whether, at the last `add_to`, one that did not ship had seen harm in other cases.
    """

    def __init__(self, session: Session, arms: Arms) -> None:
        config, mode = session.config, arms.choice.mode
        self.wants_more, self._starts_again = False, not session.journal.reads
        experiment = session.keys.experiment(arms.control, arms.candidate, mode=mode)
        self._place = config.folder, experiment, session.journal.run_id
        days = _BASELINE_DAYS if mode == "baseline" else config.trust_floor.max_cache_age_days
        self._records = earlier_scores(*self._place, max_age_s=days * DAY_S)

    def add_to(
        self, outcomes: Sequence[Outcome], results: Sequence[Pair]
    ) -> tuple[list[Outcome], list[Finding]]:
        """The outcomes with earlier runs' repeats after their own, and a note of those runs."""
        if not self._records:
            return list(outcomes), []
        own = _cases(outcomes, results)
        records = [record for record in self._records if not own.keys().isdisjoint(record.cases)]
        usable = [] if self._starts_again else list(_since_restart(records))
        alike = [record for record in usable if not any(_differs(record.cases, own, arm) for arm in _ARMS)]
        pooled = [
            _with_repeats(outcome, own[key], [record.cases[key] for record in alike if key in record.cases])
            for outcome, key in zip(outcomes, map(_key, results), strict=True)
        ]
        was_added = any(new is not old for new, old in zip(pooled, outcomes, strict=True))
        is_news = was_added or len(alike) < len(records)
        findings = (
            [_note(records, len(alike) if was_added else 0, len(usable) - len(alike))] if is_news else []
        )
        self.wants_more = bool(_worse_elsewhere([r for r in alike if r.verdict != "ship"], own))
        if count := _worse_elsewhere([r for r in alike if r.verdict == "dont_ship"], own):
            findings.append(_left_out(count))
        return pooled, findings

    def record(self, verdict: VerdictState, outcomes: Sequence[Outcome], results: Sequence[Pair]) -> None:
        """`outcomes` hold only this run's repeats."""
        cases = _cases(outcomes, results)
        last = self._records[0] if self._records else None
        if not (last and (last.verdict, last.cases) == (verdict, cases)):  # Else it reused everything.
            scores = RunScores(
                created=time.time(), verdict=verdict, starts_again=self._starts_again, cases=cases
            )
            save_scores(*self._place, scores)


def _key(result: Pair) -> str:
    """Which case it is, and then all that its scores rest on."""
    case = result.case
    scored_by = (case.trace.expected, case.recorded, case.trace.metadata)
    return f"{digest(result.key)[:16]}:{digest(result.control[0].key, result.candidate[0].key, scored_by)}"


def _worse_elsewhere(records: list[RunScores], own: dict[str, ArmRepeats]) -> int:
    """How many cases that this run lacks got worse in those."""
    worse = {
        key.partition(":")[0]
        for record in records
        for key, case in record.cases.items()
        # A control that is the recording has no repeats.
        if case["candidate"]
        and _level(case["candidate"]) < (_level(case["control"]) if case["control"] else 1)
    }
    return len(worse - {key.partition(":")[0] for key in own})


def _level(repeats: list[Repeat]) -> float:
    return fmean(-1 if isinstance(score := each.scores[""], Missing) else score for each in repeats)


def _cases(outcomes: Sequence[Outcome], results: Sequence[Pair]) -> dict[str, ArmRepeats]:
    return {
        _key(result): {arm: list(_repeats(outcome, arm, getattr(result, arm))) for arm in _ARMS}
        for outcome, result in zip(outcomes, results, strict=True)
    }


def _repeats(outcome: Outcome, arm: Arm, attempts: list[Attempt]) -> Iterator[Repeat]:
    causes = outcome.causes or Causes()
    every = {"": outcome.scores, **(outcome.metrics or {})}
    for index, attempt in enumerate(attempts):
        if attempt.run and not attempt.is_lost:
            scores = {name: getattr(each, arm)[index] for name, each in every.items()}
            yield Repeat(f"{attempt.run}:{index}", scores, getattr(causes, arm))


def _since_restart(records: list[RunScores]) -> Iterator[RunScores]:
    for record in records:
        yield record
        if record.starts_again:
            return


def _differs(earlier: dict[str, ArmRepeats], own: dict[str, ArmRepeats], arm: Arm) -> bool:
    """A sign test of whether something outside the code, such as a variable, has changed this arm."""
    pairs = [(earlier[key][arm], own[key][arm]) for key in own.keys() & earlier.keys()]
    moves = [_level(now) - _level(before) for before, now in pairs if before and now]
    up, down = sum(move > 0 for move in moves), sum(move < 0 for move in moves)
    chance: float = 2 * sum(comb(up + down, count) for count in range(min(up, down) + 1)) / 2 ** (up + down)
    return chance < _BEYOND_CHANCE


def _with_repeats(outcome: Outcome, own: ArmRepeats, earlier: list[ArmRepeats]) -> Outcome:
    added: ArmRepeats = {"control": [], "candidate": []}
    for arm in _ARMS:
        for repeat in (repeat for case in earlier for repeat in case[arm]):
            if not any(
                (repeat.origin, repeat.scores) == (r.origin, r.scores) for r in (*own[arm], *added[arm])
            ):
                added[arm].append(repeat)
    if not any(added.values()):
        return outcome

    def longer(name: str, scores: ArmScores) -> ArmScores:
        control, candidate = (
            [repeat.scores.get(name, Missing.UNKNOWN) for repeat in added[arm]] for arm in _ARMS
        )
        return replace(scores, control=(*scores.control, *control), candidate=(*scores.candidate, *candidate))

    causes = outcome.causes or Causes()
    labels = [{getattr(causes, arm), *(repeat.cause for repeat in added[arm])} - {""} for arm in _ARMS]
    control, candidate = (" ".join(sorted(each)) for each in labels)
    return replace(
        outcome,
        scores=longer("", outcome.scores),
        metrics=outcome.metrics and {name: longer(name, scores) for name, scores in outcome.metrics.items()},
        causes=replace(causes, control=control, candidate=candidate) if any(labels) else None,
    )


def _left_out(count: int) -> Finding:
    return Finding(
        code="earlier_harm_left_out",
        severity="blocks_ship",
        message=f"This experiment gave Don't Ship before, and this run lacks {count:,} of the cases that did "
        "badly then.",
        fix="Mend the change, or select those traces again. If they no longer matter, start again with --set "
        "scorer.cache_mode=refresh.",
    )


def _note(records: list[RunScores], added: int, unlike: int) -> Finding:
    verdicts = Counter(_NAMES[record.verdict] for record in reversed(records))
    parts = [
        "This experiment has run before, and gave "
        f"{', '.join(f'{name} ({n})' for name, n in verdicts.items())}."
    ]
    if added:
        parts.append(f"The scores of {added} of those runs count here as repeats.")
    if unlike:
        parts.append(
            f"{unlike} scored so differently that something outside the code must have changed, and are "
            "left out."
        )
    if not (added or unlike):
        parts.append("The evidence was started again since.")
    return Finding(
        code="earlier_runs",
        severity="degrades_trust" if added < len(records) and set(verdicts) != {"Ship"} else "info",
        message=" ".join(parts),
        fix="If you have since mended something outside the code, start again with --set "
        "scorer.cache_mode=refresh."
        if added
        else None,
    )
