"""What one cohort's labels mean for the verdict."""

from collections.abc import Sequence

from whatifd.base.estimate import TOLERANCE
from whatifd.report.text import count, signed
from whatifd.review.harm import sample_of, shows_harm, suggests_harm
from whatifd.review.records import CohortLabels, LabelCounts, LabelledPair
from whatifd.review.store import LabelFile
from whatifd.review.votes import Vote
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.records import Finding, Severity

HARM = "labels_show_harm"
_DOUBT, _NO_GAIN, _PICKED = "labels_suggest_harm", "labels_show_no_gain", "picked_labels_disagree"
_LEANS, _UNCHECKED = "labels_lean_to_harm", "labelled_harm_not_rechecked"
CODES = (HARM, _UNCHECKED, _DOUBT, _LEANS, _NO_GAIN, _PICKED)
_LABEL_MORE = "Label more pairs with whatifd review, or mend the change."
_LEANING = 0.2
_MOST_FILES = 3


def cohort_finding(
    cohort: CohortLabels,
    votes: Sequence[Vote],
    files: Sequence[LabelFile],
    policy: DecisionPolicy,
    cohorts: int,
) -> Finding | None:
    """`votes` are the cohort's, in the order given. The `cohorts` of a run share the error budget."""
    level = (1 - policy.confidence) / cohorts / 2  # Half for each of the two tests.
    limit = min(policy.max_mean_drop, policy.max_baseline_regression_ratio)
    counts, corrected = LabelCounts.of(vote.value for vote in votes), cohort.corrected
    figures = f"{counts.worse:,} worse and {counts.better:,} better of {count(counts.total, 'pair')}"
    if others := cohort.other_outputs.total:
        figures += f", {others:,} of them from earlier runs of this change"
    # Gains on one experiment's traffic must not make up for harm on another's.
    names = {vote.experiment for vote in votes}
    groups = [
        votes,
        *([vote for vote in votes if vote.experiment == name] for name in names if len(names) > 1),
    ]

    def finding(code: str, message: str, fix: str, severity: Severity = "blocks_ship") -> Finding:
        return Finding(code=code, severity=severity, message=message, fix=fix, cohort=cohort.name)

    worse = f"the candidate is worse in the {cohort.name} cohort: {figures}."
    if any(shows_harm(group, limit=limit, level=level) for group in groups):
        return finding(HARM, f"Blind labels have shown that {worse}", _mend(files))
    is_below = corrected and corrected.ci_upper < 0 and corrected.mean < -limit - TOLERANCE
    if is_below or any(suggests_harm(group, limit=limit, level=level) for group in groups):
        return finding(_DOUBT, f"Blind labels suggest that {worse}", _LABEL_MORE)
    if not votes:
        return None
    alone = sample_of(votes)
    if cohort.name == "failure" and cohort.judge:
        claimed = min(cohort.judge.mean, policy.min_failure_improvement_ratio)
        for found in filter(None, (corrected, alone.estimate(level, level) if others else None)):
            if found.ci_upper < claimed and found.mean < claimed / 2:
                return finding(
                    _NO_GAIN,
                    "Blind labels do not bear out the rescue: the failures' net wins are "
                    f"{signed(cohort.judge.mean)} by the judge, but {signed(found.mean)} by the labels, and "
                    f"at most {signed(found.ci_upper)}.",
                    "Put what your labels reward into the rubric, and run again:\n"
                    "scorer: {rubric_text: <what makes an answer pass or fail>}",
                )
    if alone.mean < -limit - TOLERANCE and alone.below(0, _LEANING):
        return finding(
            _LEANS, f"Too few blind labels to block say that {worse}", _LABEL_MORE, "degrades_trust"
        )
    return None


def steady_finding(steady: Sequence[LabelledPair], files: Sequence[LabelFile]) -> Finding | None:
    """A fixed set's cases are no sample, so one that is worse in every repeat is harm."""
    if not (worse := sum(pair.label < 0 and not pair.picked for pair in steady)):
        return None
    message = f"Blind labels say that {count(worse, 'case')} of the set got worse, alike in every repeat."
    return Finding(code=HARM, severity="blocks_ship", message=message, fix=_mend(files))


def unchecked_finding(files: Sequence[LabelFile]) -> Finding | None:
    if not files:
        return None
    return Finding(
        code=_UNCHECKED,
        severity="blocks_ship",
        message="Blind labels showed harm in an earlier change, and this one keeps a part of it or edits "
        "the same place. Only new labels can show that the harm is gone.",
        fix="Label 10 or more pairs of this run with whatifd review, and commit .whatifd/runs/labels. If the "
        f"earlier labels are wrong, delete {_places(files)}.",
    )


def picked_finding(pairs: Sequence[LabelledPair]) -> Finding | None:
    missed = sum(pair.picked and pair.label < 0 <= pair.judge for pair in pairs)
    if not missed:
        return None
    return Finding(
        code=_PICKED,
        severity="degrades_trust",
        message=f"The judge saw no harm in {count(missed, 'pair')} that you picked and labelled worse. "
        "Picked pairs cannot tell how common that is.",
        fix="Label a random sample with whatifd review.",
    )


def _places(files: Sequence[LabelFile]) -> str:
    places = [file.place.as_posix() for file in files[:_MOST_FILES]]
    more = f" and {len(files) - _MOST_FILES:,} more" if len(files) > _MOST_FILES else ""
    return ", ".join(places) + more


def _mend(files: Sequence[LabelFile]) -> str:
    return (
        "Read those pairs in whatifd view, and mend the change. If the labels are wrong, or you have "
        f"mended something outside the change, delete {_places(files)}."
    )
