"""What one cohort of a fixed set adds to the verdict, and the repeats that it asks for."""

from collections.abc import Iterator, Sequence

import numpy as np

from whatifd.verdict.assess import State
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.fixed_set import words
from whatifd.verdict.fixed_set.results import result_of
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, after
from whatifd.verdict.fixed_set.trial import Trial, must_pass
from whatifd.verdict.floor import control_breach
from whatifd.verdict.outcome import CaseKey
from whatifd.verdict.pitfalls import known_failures, pitfalls
from whatifd.verdict.records import Finding
from whatifd.verdict.review import Review
from whatifd.verdict.rules import Rescue
from whatifd.verdict.table import Mask

# Cases in doubt go a few at a time, the worst first, so that one cause does not cost repeats of them all.
_AT_A_TIME, _SHARE_AT_A_TIME = 8, 0.2


def review(cohort: Cohort) -> Review:
    trials = [Trial(cohort, metric) for metric in (None, *cohort.gates)]
    suite = trials[0]
    harm = [finding for trial in trials for finding in words.harm(trial)]
    # An unverified control that is the recordings cannot tell harm from the agent's own randomness.
    is_proof = cohort.facts.control.verified or cohort.facts.control.is_replayed
    doubts = [(trial, doubt) for trial in trials for doubt in trial.doubts]
    final = [(trial, doubt) for trial, doubt in doubts if doubt.is_final]
    if breach := _breach(suite):
        return Review(result=result_of(trials, "undecided", floor_passed=False), others=[breach])
    if harm:
        others = [] if is_proof else list(map(words.unproven, harm))
        result = result_of(trials, "harmed" if is_proof else "undecided")
        return Review(result=result, harm=harm if is_proof else [], others=others, is_lost=True)

    in_doubt = [doubt.cases for _, doubt in doubts if doubt.cases is not None]
    falling = [trial.falling for trial in trials]
    to_ship = {} if final else _more_of(suite, [*in_doubt, *falling])
    if doubts and not (final or to_ship) and (rounds := suite.next_round):
        to_ship = {
            o.key: rounds for o, made in zip(cohort.outcomes, suite.made, strict=True) if made < rounds
        }
    state: State = "undecided" if doubts else "passes"
    return Review(
        result=result_of(trials, state),
        passes=[] if doubts else [words.passes(suite)],
        others=[*(words.doubt(trial, doubt) for trial, doubt in final or doubts), *words.notes(suite)],
        repeats_to_ship=to_ship,
        repeats_to_blame=_more_of(suite, falling),
        is_lost=bool(final),
    )


def set_pitfalls(baseline: Cohort) -> Iterator[Finding]:
    """A set may well hold failures. Those that must pass show harm without a control that passes them."""
    ignored = ["known_failures_unchecked"]
    if any(map(must_pass, baseline.outcomes)) or _are_fixed_failures(baseline):
        ignored += ["no_room_to_fall", "baseline_scores_low"]
    for finding in (each for each in pitfalls(baseline) if each.code not in ignored):
        if finding.code == "no_room_to_fall":
            fix = f"{finding.fix} If these are saved failures, tag those that are fixed must-pass."
            yield finding.model_copy(update={"fix": fix})
        else:
            yield finding


def _are_fixed_failures(baseline: Cohort) -> bool:
    """Known failures account for the control's low score, and the change shows that each score can rise."""
    tables = [baseline.table, *(metric.table for metric in baseline.metrics.values())]
    traces = {outcome.trace_id for outcome in baseline.outcomes}
    return 2 * known_failures(baseline) > len(traces) and all(
        (table.arm_means(table.usable)[1] or 0) > baseline.facts.policy.critical_mean_drop for table in tables
    )


def _breach(suite: Trial) -> Finding | None:
    """A fixed set may be of any size, and each of its cases that lacks scores blocks by itself."""
    cohort, rule = suite.cohort, suite.means[0].rule
    if isinstance(rule, Rescue):
        return words.NO_ROOM if rule.has_cases and not rule.fixable.any() else None
    return None if any(map(must_pass, cohort.outcomes)) else control_breach(cohort)


def _more_of(suite: Trial, masks: Sequence[Mask]) -> dict[CaseKey, int]:
    """The next number of repeats for the worst of those cases."""
    rows = np.flatnonzero(np.any(masks, axis=0) & (suite.made < CASE_SIZES[-1]))
    worst = rows[np.argsort(np.nan_to_num(suite.cases[0].draws.known.deltas[rows]), kind="stable")]
    outcomes, most = suite.cohort.outcomes, max(_AT_A_TIME, int(len(suite.made) * _SHARE_AT_A_TIME))
    sizes = [size for size in (suite.schedule[0], *CASE_SIZES) if size >= suite.schedule[0]]
    return {outcomes[row].key: after(suite.made[row], sizes) or 0 for row in worst[:most].tolist()}
