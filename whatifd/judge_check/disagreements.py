"""The labels that the judge did not match, as the command shows them."""

import os
from collections.abc import Sequence

from whatifd.base.credentials import credentials
from whatifd.config.reporting import Profile
from whatifd.judge_check.audit import PASS_MARK
from whatifd.judge_check.records import Disagreement
from whatifd.report.privacy import excerpt
from whatifd.report.terminal import wrapped
from whatifd.report.text import count, score


def fit_to_show(found: Sequence[Disagreement], profile: Profile) -> list[Disagreement]:
    """A reason may quote the trace, so it is masked. A CI log gets it only where a report would."""
    is_hidden = profile == "minimal" or (profile == "default" and bool(os.environ.get("CI")))
    secrets = credentials()

    def shown(reason: str | None) -> str | None:
        if is_hidden or not reason:
            return None
        for secret in secrets:
            reason = reason.replace(secret, "[credential]")
        return excerpt(reason)

    return [each.model_copy(update={"reasons": list(map(shown, each.reasons))}) for each in found]


def disagreement_lines(found: Sequence[Disagreement]) -> list[str]:
    if not found:
        return []
    lines = ["", f"The judge disagrees with {count(len(found), 'label')}:"]
    for each in found:
        is_pair = len(each.scores) > 1
        grade = "pass" if each.label >= PASS_MARK else "fail"
        yours = f"you prefer output {each.label:g}" if is_pair else f"you {grade} it"
        name = f"{each.case} ({each.place})" if each.case else each.place
        lines += wrapped(f"{name}: {yours}; the judge gives {' and '.join(map(score, each.scores))}", "  ")
        for number, reason in enumerate(each.reasons, 1):
            if reason:
                lines += wrapped(f"Output {number}: {reason}" if is_pair else reason, "    ")
    return lines
