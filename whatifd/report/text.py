"""Keeping users' text as text in Markdown, terminals and CI logs."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from rich.console import RenderableType

# Control codes, line separators, direction overrides, and what neither UTF-8 nor XML can hold.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_CI_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\w*\[)")
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&]|[!%](?=[\w\"])|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#=/]|[-+](?![\d.])))")
# Hosts find mentions, references, emoji and bare links after parsing, where a backslash does not help.
_LIVE = re.compile(r"[@#](?=\w)|:(?=//|[\w+-]+:)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_QUOTED = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_JOINER = "\u2060"


def visible(text: str) -> str:
    """The text with its control codes spelled out. Newlines and tabs stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def _one_line(text: str) -> str:
    return visible(text).replace("\n", " ").replace("\t", " ")


def terminal(text: str) -> str:
    """One line that cannot act as an escape code or as a CI system's command."""
    return _CI_COMMAND.sub(r"\1\2 ", _one_line(text))


def markdown(text: str) -> str:
    """One line of Markdown that shows as this text: no markup, link, mention or quick action."""
    return _unblocked(_inline(text))


def prose(text: str) -> str:
    """As `markdown`, but what stands between backticks is shown as code."""
    return _unblocked("".join(code(part) if is_code else _inline(part) for part, is_code in spans(text)))


def spans(text: str) -> list[tuple[str, bool]]:
    """The text in parts, each with whether it stood between backticks."""
    return [(part, bool(n % 2)) for n, part in enumerate(_QUOTED.split(text))]


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _LIVE.sub(rf"\g<0>{_JOINER}", _one_line(text)))


def _unblocked(line: str) -> str:
    return _BLOCK_START.sub(r"\g<0>\\", line.strip())


def code(text: str) -> str:
    """A Markdown code span, for ids and names."""
    line = terminal(text) or " "
    if "`" not in line:
        return f"`{line}`"
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}"


def link(label: str, url: str | None) -> str:
    """A Markdown label linked to a web address, or left alone where `url` is none."""
    if not url or not url.startswith(("https://", "http://")):
        return label
    return f"[{label}]({quote(url, safe=':/?#&=%+,;@')})"


def code_block(text: str, language: str = "text") -> str:
    """A fenced block that the text cannot close."""
    fence = _fence(text, 3)
    return "\n".join([fence + language, *map(terminal, text.splitlines()), fence])


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str = "") -> list[str]:
    """A Markdown table's lines. Cells are Markdown: pass users' text through `markdown` or `code`.

    `align` has an `l` or `r` for each column; the rest are left-aligned.
    """
    rule = ["--:" if side == "r" else "---" for side in align.ljust(len(header))]
    return [
        "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row) + " |"
        for row in (header, rule, *rows)
    ]


def screen_width() -> int | None:
    """The terminal's width, or `None` where output goes to a file or a pipe."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None


def columns(header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str = "") -> list[str]:
    """A printed table's lines, aligned as in `table`. Cells are plain text, and are escaped here.

    On a terminal, long cells wrap. In a CI log or a pipe, each row is one line and rich is not loaded.
    """
    width = None if os.environ.get("CI") else screen_width()
    return _fitted(header, rows, align, width) if width else padded(header, rows, align)


def padded(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> list[str]:
    """The table with one line for each row, however wide."""
    cells = [[terminal(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if side == "r" else str.ljust for side in align.ljust(len(header))]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in cells
    ]


def _fitted(header: Sequence[str], rows: Iterable[Sequence[str]], align: str, width: int) -> list[str]:
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for title, side in zip(header, align.ljust(len(header)), strict=True):
        grid.add_column(Text(terminal(title)), justify="right" if side == "r" else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(terminal(cell)) for cell in row))
    return _rendered(grid, width)


def side_by_side(texts: Sequence[str], width: int) -> list[str]:
    """Plain texts in columns of equal width. They are escaped here, and keep their line breaks."""
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 3), expand=True)
    for _ in texts:
        grid.add_column(ratio=1, overflow="fold")
    grid.add_row(*(Text(visible(text)) for text in texts))
    return _rendered(grid, width)


def _rendered(grid: "RenderableType", width: int) -> list[str]:
    from rich.console import Console

    lines = Console(width=width, height=1).render_lines(grid, pad=False)
    return [terminal("".join(segment.text for segment in line).rstrip()) for line in lines]


def score(value: float | None) -> str:
    """A 0..1 score, or a dash where there is none."""
    return "-" if value is None else f"{value:.2f}"


def signed(value: float | None) -> str:
    """A delta with its sign, or a dash where there is none."""
    if value is None:
        return "-"
    return f"{value:+.3f}" if round(value, 3) else "0.000"


def interval(lower: float | None, upper: float | None) -> str:
    """A delta's bounds, or a dash where there are none."""
    return "-" if lower is None or upper is None else f"{signed(lower)} to {signed(upper)}"


def count(number: int, noun: str) -> str:
    """Such as `1 trace` or `1,200 traces`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
