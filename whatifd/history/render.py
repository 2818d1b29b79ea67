"""A run's history and its comparison with a baseline, for Markdown, terminals and the page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from whatifd.history.records import Aspect, Comparison, Decay, Delta, Difference, History
from whatifd.report import text
from whatifd.report.wording import Table
from whatifd.verdict.outcome import case_label

SHOWN_CASES = 5
_BARS = "▁▂▃▄▅▆▇█"
_LEAST_SPAN = 0.1
SOURCES = {
    "pinned": "the pinned run",
    "same_branch": "the last passing run on this branch",
    "fallback_branch": "the last passing run on the fallback branch",
    "any_branch": "the last passing run",
}

_Block = str | Table
_Escape = Callable[[str], str]


def markdown_lines(history: History) -> list[str]:
    """A heading, paragraphs and tables. Empty for a first run."""
    lines = []
    for block in _blocks(history, text.code):
        lines += (
            ["", block]
            if isinstance(block, str)
            else ["", *text.table(block.header, block.rows, align=block.align)]
        )
    return lines and ["### History", *lines]


def terminal_lines(history: History) -> list[str]:
    """The same as plain text. Empty for a first run."""
    lines = []
    for block in _blocks(history, str):
        lines += (
            [block] if isinstance(block, str) else text.columns(block.header, block.rows, align=block.align)
        )
    return list(map(text.terminal, lines))


def page_template(history: History) -> Path | None:
    """None for a first run."""
    return Path(__file__).with_name("section.html") if history.trend or history.comparison else None


def trend_line(scores: Sequence[float]) -> str:
    """A bar for each score. The bars span at least 0.1, so that a flat line looks flat."""
    span = max(max(scores) - min(scores), _LEAST_SPAN)
    low = (max(scores) + min(scores) - span) / 2
    bars = "".join(_BARS[round((score - low) / span * (len(_BARS) - 1))] for score in scores)
    return f"Trend over {len(scores)} runs: {bars} {text.score(scores[0])} to {text.score(scores[-1])}"


def percent(relative: float | None) -> str:
    """A relative move with its sign, or a dash where there is none."""
    if relative is None:
        return "-"
    return f"{relative:+.1%}" if round(relative, 3) else "0.0%"


def changes_sentence(changes: Mapping[Aspect, Difference]) -> str:
    """Such as `Changed: agent. Same: model, cases, judge. Not known: data.`"""
    titles = {"changed": "Changed", "same": "Same", "unknown": "Not known"}
    groups = {title: [a for a, found in changes.items() if found == kind] for kind, title in titles.items()}
    return " ".join(f"{title}: {', '.join(aspects)}." for title, aspects in groups.items() if aspects)


def _blocks(history: History, name: _Escape) -> Iterator[_Block]:
    if comparison := history.comparison:
        source = f", {SOURCES[history.baseline_source]}" if history.baseline_source else ""
        yield f"Against {name(comparison.before)}{source}. {changes_sentence(comparison.changes)}"
        yield from _comparison(comparison, name)
        if (decay := history.decay) and decay.status != "clean" and decay.best_run_id != comparison.before:
            yield _decay(decay, name)
    if history.trend and history.score is not None:
        yield trend_line([*(point.score for point in history.trend), history.score])


def _comparison(comparison: Comparison, name: _Escape) -> Iterator[_Block]:
    if comparison.rejudged:
        yield "Its outputs were scored again, as this run's were."
    elif comparison.changes["judge"] == "changed":
        yield "Its scores come from another judge or rubric, so they are not compared."
    if comparison.suite:
        rows = [_row("suite", comparison.suite), *(_row(name(m.name), m) for m in comparison.metrics)]
        yield Table(["Score", "Before", "After", "Delta", "Relative", "Interval", "Status"], rows, "lrrrr")
    if fallen := [case for case in comparison.cases if case.status in ("warning", "critical")]:
        rows = [
            [
                name(case_label(case.trace_id, case.turn, case.step)),
                text.score(case.before),
                text.score(case.after),
                text.signed(case.delta),
                percent(case.relative),
                str(case.status),
            ]
            for case in fallen[:SHOWN_CASES]
        ]
        rose = sum((case.delta or 0) > 0 for case in comparison.cases)
        shown = f" The {SHOWN_CASES} largest drops:" if len(fallen) > SHOWN_CASES else ""
        total = text.count(len(comparison.cases), "case")
        yield f"Of {total}, {len(fallen):,} fell by more than the tolerance and {rose:,} rose.{shown}"
        yield Table(["Case", "Before", "After", "Delta", "Relative", "Status"], rows, "lrrrr")
    for title, labels in (("New", comparison.new_cases), ("Removed", comparison.removed_cases)):
        if labels:
            more = f" and {len(labels) - SHOWN_CASES:,} more" if len(labels) > SHOWN_CASES else ""
            yield f"{title} cases: {', '.join(map(name, labels[:SHOWN_CASES]))}{more}"


def _row(title: str, delta: Delta) -> list[str]:
    return [
        title,
        f"{delta.before:.3f}",
        f"{delta.after:.3f}",
        text.signed(delta.delta),
        percent(delta.relative),
        text.interval(delta.ci_lower, delta.ci_upper),
        f"{delta.status}, within noise" if delta.within_noise else delta.status,
    ]


def _decay(decay: Decay, name: _Escape) -> str:
    status = decay.status if decay.flagged else f"within the luck of the best of {decay.comparisons} runs"
    return (
        f"Against the best earlier baseline, {name(decay.best_run_id)}: {decay.before:.3f} to "
        f"{decay.after:.3f} ({percent(decay.relative)}), {status}. {changes_sentence(decay.changes)}"
    )
