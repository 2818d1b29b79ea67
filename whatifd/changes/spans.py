"""Two versions of a text as a row of spans, from which any mixture of them can be put together."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from whatifd.changes.records import Action, Edit, Kind, place_of
from whatifd.experiment.edits.hunks import hunks_between, lines_of

_LONGEST_TEXT = 4000


@dataclass(frozen=True)
class Span:
    """`key` names the edit that it belongs to, and is empty where the versions agree.

    `line` and `heading` are those of the new version.
    """

    old: str
    new: str
    key: str = ""
    line: int = 1
    heading: str | None = None


def line_spans(old: str, new: str) -> list[Span]:
    """One edit for each run of lines that differ."""
    lines, spans, done = lines_of(new), [], 0
    for hunk in hunks_between("", old, new):
        same = "".join(lines[done : hunk.lines.start - 1])
        spans += [Span(same, same), Span(hunk.old, hunk.new, f"line {hunk.lines.start}", hunk.lines.start)]
        done = hunk.lines.stop - 1
    return [*spans, Span("".join(lines[done:]), "".join(lines[done:]))]


def mixed_lines(spans: Iterable[Span], dropped: Container[str]) -> str:
    """The new text, with the old lines where those edits are."""
    *texts, last = list(filter(None, (span.old if span.key in dropped else span.new for span in spans))) or [
        ""
    ]
    return "".join(text if text.endswith("\n") else f"{text}\n" for text in texts) + last


def edits_of(spans: Sequence[Span], kind: Kind, name: str, *, is_file: bool) -> dict[str, Edit]:
    """By key. `name` is that of the file, or of the config's key that holds the text."""
    edits, filled = dict[str, Edit](), {span.key for span in spans if span.new}
    emptied = {span.key for span in spans if not span.new}
    for span in spans:
        is_moved = span.key in emptied and span.key in filled
        if not span.key or (is_moved and not span.new):
            continue
        action: Action = "changed" if span.old and span.new else "added" if span.new else "removed"
        end_line = span.line + span.new.rstrip().count("\n")
        edits[span.key] = Edit(
            kind=kind,
            action="moved" if is_moved else action,
            place=place_of(name, span.line, end_line),
            file=name if is_file else None,
            line=span.line,
            end_line=end_line,
            section=span.heading,
            text=shortened(span.new or span.old),
            old_text=shortened(span.old) if span.new else None,
        )
    return edits


def shortened(text: str) -> str | None:
    text = text.rstrip()
    return (text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} [...]") or None
