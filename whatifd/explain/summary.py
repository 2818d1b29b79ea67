"""The sentences that say what an inquiry came to."""

from collections.abc import Iterator, Sequence

from whatifd.explain.inquiry import Inquiry
from whatifd.explain.records import ExplainedEdit
from whatifd.report.text import count
from whatifd.report.wording import undone_fix

_MOST_NAMES = 5


def is_rest_clear(inquiry: Inquiry) -> bool:
    """Whether the edits that the search left have been seen to do no harm."""
    harm, offers = inquiry.harm, inquiry.offers
    if offers.reports[0].verdict_state == "ship":
        return True
    last = offers.made[-1] if offers.made else None
    is_still_harmed = last and last.verdict_state == "dont_ship" and is_current(inquiry)
    flaky = 0 if inquiry.stop or inquiry.harm_remains else 1
    return bool(harm.causes) and len(harm.unexplained) <= flaky and not is_still_harmed


def is_current(inquiry: Inquiry) -> bool:
    """Whether the last offer lacks every culprit that is known by now."""
    made = inquiry.offers.made
    return bool(made) and set(made[-1].without) == inquiry.subsets.everything - inquiry.harm.left


def summary_of(inquiry: Inquiry, edits: Sequence[ExplainedEdit]) -> str:
    culprits = [edit for edit in edits if edit.role == "culprit"]
    if culprits:
        return f"The harm comes from {len(culprits)} of {count(len(edits), 'edit')}: {_places(culprits)}."
    if suspects := [edit for edit in edits if edit.proof]:
        return f"No edit is proved to do the harm, but the search points to {_places(suspects)}."
    if inquiry.offers.reports[0].verdict_state == "ship":
        helping = [edit for edit in edits if edit.helps]
        return (
            f"The gain comes from {_places(helping)}."
            if helping
            else "The run gave Ship, so there is no harm to explain."
        )
    if undone := undone_fix(inquiry.offers.reports[0]):
        return undone
    if not inquiry.worse:
        return "No case got worse, so the verdict's own findings are all that there is to go by."
    if not inquiry.subsets.everything:
        return "The change has no edit that can be left out, so no culprit was looked for."
    if inquiry.stop:
        return "The search stopped before it found a culprit."
    harm = inquiry.harm
    if harm.without_edits:
        return "The cases that got worse do as badly with none of the edits, so the cause may lie elsewhere."
    if harm.unexplained:
        return "The harm shows again on fresh replays, but no edit was found to cause it."
    return (
        "The cases that got worse did well on fresh replays of the same change, so they may have been chance."
    )


def notes_of(inquiry: Inquiry) -> Iterator[str]:
    harm = inquiry.harm
    yield from inquiry.notes
    if harm.causes and not harm.left:
        yield "Nothing is left of the change without those edits, so nothing is offered."
    elif inquiry.offers.made and not (is_current(inquiry) or inquiry.stop or inquiry.notes):
        yield (
            "No more offers are judged, since each is another chance to pass by luck. Run whatifd fork "
            "on the rest."
        )
    if harm.causes and harm.unexplained and not inquiry.stop:
        yield f"No edit was found to account for {count(len(harm.unexplained), 'case')} that got worse."
    if inquiry.split.prompt.is_whole:
        yield (
            "The prompt is one edit, since the traces do not record the old one. Give that under "
            "control.system_prompt."
        )


def _places(edits: Sequence[ExplainedEdit]) -> str:
    more = f" and {len(edits) - _MOST_NAMES} more" if len(edits) > _MOST_NAMES else ""
    return ", ".join(f"`{edit.place}`" for edit in edits[:_MOST_NAMES]) + more
