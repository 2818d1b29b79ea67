"""Which traces a prompt edit touches. Overlap is a heuristic, by shared words."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache

from whatifd.impact.activity import Activity
from whatifd.impact.prompt_sections import PromptSection, SectionEdit, section_edits, split_sections, words_of
from whatifd.impact.records import ChangeKind, Severity
from whatifd.impact.rule import ChangeRule, Hit, Probe, everywhere, rule
from whatifd.impact.templates import VARIABLE

HEURISTIC = (
    "Which traces overlap a prompt section is a heuristic, by shared words. Any prompt edit can change any "
    "answer: whatifd fork measures that."
)
_TERM = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_\u3040-\u9fff]{3,}")
_ENDING = re.compile(r"(?<=...)(?:(?:(?<=([bglmnprt]))\1)?(?:ations?|ing|ed)|ies|es|s|e|y)$")
_COMMON = """
about all also and any are been before but can could does each for from get had has have here how into its
just know let like may more must need not now one only other our out please should some than thank that the
their them then there these they this use user want was were what when where which who will with would yes
you your
"""
# A heading made of these names no subject, so its section governs every conversation.
_GENERAL = """
additional agent always answer assistant background basic behavior behaviour constraint context core
critical domain example format general goal guardrail guideline handling identity important instruction
language never note objective output overview persona personality policy principle prompt reply requirement
response role rule safety security style system task tone tool usage voice
"""
_WORDS_FOR_OVERLAP = 3


def prompt_rules(old: str, new: str, *, threshold: float, from_trace: bool) -> tuple[list[ChangeRule], float]:
    """A rule for each edited section, and the share of the whole prompt that was rewritten.

    Headings that only a trace's prompt has are trace content, so with `from_trace` they are not named.
    """
    if old == new:
        return [], 0.0
    before, after = split_sections(old), split_sections(new)
    edits = section_edits(before, after)
    if not edits:
        probe = everywhere("low", "the prompt's sections were reordered or respaced")
        return [rule("prompt", None, "modified", "sections reordered or respaced", "low", probe)], 0.0
    edited = {edit.new for edit in edits}
    kept = [section for section in after if section not in edited]
    words = sum(len(words_of(section.text)) for section in kept) + sum(edit.words for edit in edits)
    texts = [section.text for section in kept] + [_both_texts(edit) for edit in edits]
    section_counts = Counter(term for text in texts for term in _terms(text))
    titles = [s.heading for s in kept] + [_headings(edit) for edit in edits]
    heading_counts = Counter(term for title in titles for term in _terms(title or ""))
    rules = [_rule(edit, threshold, from_trace, section_counts, heading_counts) for edit in edits]
    return rules, sum(edit.rewritten_words for edit in edits) / max(words, 1)


def _sides(edit: SectionEdit) -> list[PromptSection]:
    return [section for section in (edit.new, edit.old) if section]


def _both_texts(edit: SectionEdit) -> str:
    return "\n".join(section.text for section in _sides(edit))


def _headings(edit: SectionEdit) -> str:
    return " ".join(section.heading or "" for section in _sides(edit))


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in set(_TERM.findall(VARIABLE.sub(" ", text).lower()))}


@cache
def _common() -> set[str]:
    return _stems(_COMMON)


@lru_cache(maxsize=1024)
def _terms(text: str) -> frozenset[str]:
    return frozenset(_stems(text) - _common())


def _rule(
    edit: SectionEdit, threshold: float, from_trace: bool, section_counts: Counter[str], titles: Counter[str]
) -> ChangeRule:
    name = None if from_trace and not edit.new else _sides(edit)[0].name
    kind: ChangeKind = "modified" if edit.old and edit.new else "added" if edit.new else "removed"
    summary = f"{percent(edit.share)} rewritten" if kind == "modified" else kind
    severity: Severity = "medium" if edit.share > threshold else "low"
    where = f'the prompt section "{name}"' if name else "a prompt section that the trace recorded"
    title = _terms(_headings(edit)) - _terms(_GENERAL)
    if not title or any(section.opens_prompt for section in _sides(edit)):
        probe = everywhere(severity, f"{where} ({summary}) applies to every trace")
    else:
        subject = {term for term in title if titles[term] == 1} or set(title)
        own = {term for term in _terms(_both_texts(edit)) if section_counts[term] == 1} - subject
        probe = _overlap(Hit(severity, f"overlaps {where} ({summary})"), subject, own)
    summary += "" if name else ": a section of the recorded prompt"
    return rule("prompt", name, kind, summary, severity, probe, share_rewritten=round(edit.share, 4))


def percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def _overlap(hit: Hit, subject: set[str], own: set[str]) -> Probe:
    """A message overlaps if it has a word of the heading, or several words that only this section has."""

    def probe(activity: Activity) -> Iterator[Hit]:
        for index, text in activity.topics:
            if any(_starts_a_word(term, text) for term in subject if term in text) or (
                sum(_starts_a_word(term, text) for term in own if term in text) >= _WORDS_FOR_OVERLAP
            ):
                yield hit._replace(message=index)

    return probe


def _starts_a_word(term: str, text: str) -> bool:
    return not term.isascii() or re.search(rf"\b{term}", text) is not None
