"""What one cohort's labels mean for the verdict."""

from collections.abc import Sequence

from whatifd.base.estimate import TOLERANCE
from whatifd.report.text import count, signed
from whatifd.review.harm import shows_harm, suggests_harm
from whatifd.review.records import CohortLabels, LabelCounts, LabelledPair
from whatifd.review.store import LabelFile
from whatifd.review.votes import Vote
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.records import Finding

HARM = "labels_show_harm"
_DOUBT, _NO_GAIN, _PICKED = "labels_suggest_harm", "labels_show_no_gain", "picked_labels_disagree"
CODES = (HARM, _DOUBT, _NO_GAIN, _PICKED)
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

    def finding(code: str, message: str, fix: str) -> Finding:
        return Finding(code=code, severity="blocks_ship", message=message, fix=fix, cohort=cohort.name)

    if shows_harm(votes, limit=limit, level=level):
        places = [file.place.as_posix() for file in files[:_MOST_FILES]]
        more = f" and {len(files) - _MOST_FILES:,} more" if len(files) > _MOST_FILES else ""
        return finding(
            HARM,
            f"Blind labels have shown that the candidate is worse in the {cohort.name} cohort: {figures}.",
            "Read those pairs in whatifd view, and mend the change. If the labels are wrong, or you have "
            f"mended something outside the code, delete {', '.join(places)}{more}.",
        )
    is_below = corrected and corrected.ci_upper < 0 and corrected.mean < -limit - TOLERANCE
    if is_below or suggests_harm(votes, limit=limit, level=level):
        return finding(
            _DOUBT,
            f"Blind labels suggest that the candidate is worse in the {cohort.name} cohort: {figures}.",
            "Label more pairs with whatifd review, or mend the change.",
        )
    if cohort.name == "failure" and corrected and cohort.judge:
        claimed = min(cohort.judge.mean, policy.min_failure_improvement_ratio)
        if corrected.ci_upper < claimed and corrected.mean < claimed / 2:
            return finding(
                _NO_GAIN,
                "Blind labels do not bear out the rescue: the failures' net wins are "
                f"{signed(cohort.judge.mean)} "
                f"by the judge, but {signed(corrected.mean)} once corrected, and at most "
                f"{signed(corrected.ci_upper)}.",
                "Put what your labels reward into the rubric, and run again:\n"
                "scorer: {rubric_text: <what makes an answer pass or fail>}",
            )
    return None


def picked_finding(pairs: Sequence[LabelledPair]) -> Finding | None:
    missed = sum(pair.picked and pair.label < 0 <= pair.judge for pair in pairs)
    if not missed:
        return None
    return Finding(
        code=_PICKED,
        severity="degrades_trust",
        message=f"The judge saw no harm in {count(missed, 'pair')} that you picked and labelled worse. "
        "Picked "
        "pairs cannot tell how common that is.",
        fix="Label a random sample with whatifd review.",
    )
