"""An explanation in Markdown, on a terminal and on the page."""

from collections.abc import Iterator
from pathlib import Path

from whatifd.explain import wording
from whatifd.explain.records import ExplainedEdit, Explanation
from whatifd.report.terminal import labelled, wrapped
from whatifd.report.text import code, code_block, count, markdown, prose

_MOST_EDITS, _MOST_LINES = 10, 8
_COLOURS = {"Culprit": "red", "Unsettled": "yellow", "Helps": "green", "ship": "green", "dont_ship": "red"}


def markdown_lines(explanation: Explanation) -> list[str]:
    return "\n\n".join(_markdown_blocks(explanation)).split("\n")


def terminal_lines(explanation: Explanation) -> list[str]:
    return [line for block in _terminal_blocks(explanation) if block for line in ("", *block)][1:]


def page_template(explanation: Explanation) -> Path | None:
    return Path(__file__).with_name("section.html")


def _markdown_blocks(explanation: Explanation) -> Iterator[str]:
    if not explanation.culprits:
        yield prose(explanation.summary)
    for edit in wording.notable(explanation)[:_MOST_EDITS]:
        yield f"**{wording.label(edit)}:** {code(edit.place)} {prose(wording.about(edit, explanation))}"
        if lines := _diff(edit):
            yield code_block("\n".join(lines), "diff")
    if explanation.groups:
        yield "**What broke:**"
        yield "\n".join(
            f"- {markdown(group.description) + ' ' if group.description else ''}{code(group.name)}: "
            f"{count(group.count, 'case')}, {prose(wording.examples(group))}"
            for group in explanation.groups
        )
    if offer := explanation.offer:
        fix = f" **Next:** {prose(offer.fix)}" if offer.fix else ""
        yield f"**{wording.lacks(offer)}: {wording.verdict(offer)}.** {prose(offer.summary)}{fix}"
        yield "\n".join(f"- {prose(step)}" for step in wording.steps(offer))
    if explanation.stopped:
        yield f"**Stopped:** {prose(explanation.stopped)}"
    yield from map(prose, wording.notes(explanation))
    yield f"<sub>{markdown(_closing(explanation))}</sub>"


def _terminal_blocks(explanation: Explanation) -> Iterator[list[str]]:
    if not explanation.culprits:
        yield labelled("Explained", _plain(explanation.summary))
    for edit in wording.notable(explanation)[:_MOST_EDITS]:
        label, about = wording.label(edit), _plain(wording.about(edit, explanation))
        yield labelled(label, f"{edit.place} {about}", _COLOURS[label]) + [
            part for line in _diff(edit) for part in wrapped(line, "  ")
        ]
    for group in explanation.groups:
        text = f"{group.name}: {count(group.count, 'case')}, {_plain(wording.examples(group))}"
        yield labelled("Broke", text) + (wrapped(group.description, "  ") if group.description else [])
    if offer := explanation.offer:
        lines = labelled(
            wording.lacks(offer), f"{wording.verdict(offer)}.", _COLOURS.get(offer.verdict_state, "yellow")
        )
        texts = [
            offer.summary,
            *([f"Next: {offer.fix}"] if offer.fix else ()),
            *map(_plain, wording.steps(offer)),
        ]
        yield lines + wrapped("\n".join(texts), "  ")
    if explanation.stopped:
        yield labelled("Stopped", explanation.stopped, "red")
    yield [line for note in wording.notes(explanation) for line in labelled("Note", note, "cyan")]
    yield labelled("Search", _closing(explanation))


def _closing(explanation: Explanation) -> str:
    return ". ".join(filter(None, [wording.others(explanation), wording.cost(explanation)]))


def _diff(edit: ExplainedEdit) -> list[str]:
    if edit.kind == "model":
        return []
    sides = (("-", edit.old_text), ("-" if edit.action == "removed" else "+", edit.text))
    return [f"{sign} {line}" for sign, text in sides for line in (text or "").splitlines()[:_MOST_LINES]]


def _plain(text: str) -> str:
    return text.replace("`", "")
