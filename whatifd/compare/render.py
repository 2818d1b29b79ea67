"""A comparison in a terminal, in Markdown and on a pull request."""

from click import style, unstyle

from whatifd.compare import wording
from whatifd.compare.records import CompareData
from whatifd.report.comment import Comment
from whatifd.report.terminal import tabulated, wrapped
from whatifd.report.text import code, code_block, markdown, prose, table, terminal
from whatifd.report.wording import SEVERITIES, VERDICTS

_COLOURS = {"ship": "green", "dont_ship": "red", "inconclusive": "yellow"}
_MARKS = {"ship": "\u2705", "dont_ship": "\u274c", "inconclusive": "\u26a0\ufe0f"}


def summary(report: CompareData) -> list[str]:
    verdict = style(f"{VERDICTS[report.verdict_state]}:", fg=_COLOURS[report.verdict_state], bold=True)
    block = wording.change_block(report).splitlines()
    blocks = [
        [f"{verdict} {terminal(report.summary)}"],
        tabulated(wording.table(report), limit=None),
        [line for label, text, fix in _reasons(report) for line in _reason_lines(label, text, fix)],
        wrapped(text) if (text := wording.unfinished(report)) else [],
        block and [style("To use it:", bold=True), *(f"  {terminal(line)}" for line in block)],
        [f"{style('Cost:', bold=True)} {terminal(wording.cost(report))}"],
    ]
    return [line for each in blocks if each for line in ("", *each)][1:]


def plain_summary(report: CompareData) -> str:
    return unstyle("\n".join(summary(report)))


def _reasons(report: CompareData) -> list[tuple[str, str, str]]:
    """A label, a sentence and the next step. With a choice, nobody needs to mend a harmful candidate."""
    return [
        *((SEVERITIES[finding.severity], finding.message, finding.fix or "") for finding in report.findings),
        *(
            (row.name, row.summary, (row.verdict_state == "inconclusive" and row.fix) or "")
            for row in wording.explained(report)
        ),
    ]


def _reason_lines(label: str, text: str, fix: str) -> list[str]:
    step, *config = fix.split("\n")
    next_step = wrapped(f"Next: {step}", "  ") if step else []
    return [*wrapped(f"{label}: {text}"), *next_step, *(f"    {terminal(line)}" for line in config)]


def comment(report: CompareData) -> Comment:
    """It holds no trace content, under any profile."""
    source, block = wording.table(report), wording.change_block(report)
    rows = [[code(name), *map(markdown, cells)] for name, *cells in source.rows]
    title = (
        f"{_MARKS[report.verdict_state]} {VERDICTS[report.verdict_state]}: {code(report.runtime.experiment)}"
    )
    blocks = [
        f"## {title}",
        markdown(report.summary),
        "\n".join(table(source.header, rows, align=source.align)),
        block and code_block(block, "yaml"),
        *(_reason_markdown(*reason) for reason in _reasons(report)),
        markdown(wording.unfinished(report)),
        f"**Cost:** {markdown(wording.cost(report))}",
    ]
    return Comment([each for each in blocks if each], report.runtime.experiment)


def _reason_markdown(label: str, text: str, fix: str) -> str:
    step, _, config = fix.partition("\n")
    line = f"**{markdown(label)}:** {prose(text)}" + (f" **Next:** {prose(step)}" if step else "")
    return line + (f"\n\n{code_block(config, 'yaml')}" if config else "")
