"""`whatifd cases`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whatifd.cli.options import FILE, settings_option

if TYPE_CHECKING:
    from whatifd.cases.add import Added

_MOST_NAMED = 5


@click.group("cases")
def command() -> None:
    """Keep cases in a file, to replay them against every change."""


@command.command()
@click.argument("path", metavar="FILE", type=FILE)
@click.option("--config", "-c", "config_path", type=FILE, help="The config. The default is the run's.")
@settings_option
@click.option("--run", help="A run id or a JSON report. The default is the newest run.")
@click.option("--worse", is_flag=True, help="The run's cases that got worse.")
@click.option(
    "--fixed", is_flag=True, help="The run's cases that got better and pass. They must go on passing."
)
@click.option("--trace", "trace_ids", multiple=True, metavar="ID", help="This trace. Repeatable.")
@click.option("--turn", type=click.IntRange(min=0), help="With --trace: this turn, counted from 0.")
@click.option(
    "--filter", "filter_text", metavar="TERMS", help="The source's traces that match, or the run's."
)
@click.option("--mask", is_flag=True, help="Put made-up values for keys, e-mail addresses and long numbers.")
@click.pass_context
def add(
    context: click.Context,
    path: Path,
    config_path: Path | None,
    settings: tuple[str, ...],
    run: str | None,
    worse: bool,
    fixed: bool,
    trace_ids: tuple[str, ...],
    turn: int | None,
    filter_text: str | None,
    mask: bool,
) -> None:
    """Add turns to FILE, with their history and tool results. FILE will hold trace content.

    By default these are all the cases of the run.
    """
    from whatifd.cases.add import add_turns
    from whatifd.cases.request import Request
    from whatifd.cli.traces import affected_of
    from whatifd.report.text import terminal

    if sum(map(bool, (worse, fixed, trace_ids, filter_text is not None))) > 1:
        raise click.UsageError("Give only one of --worse, --fixed, --trace and --filter.")
    if turn is not None and not trace_ids:
        raise click.UsageError("--turn goes with --trace.")
    request = Request(config_path, settings, run)
    if trace_ids:
        turns = request.named(trace_ids, turn)
    elif filter_text is not None:
        turns = request.matching(filter_text, affected_of)
    else:
        turns = request.worse() if worse else request.fixed() if fixed else request.every()
    if not turns:
        moved = "did worse than its control" if worse else "was fixed"
        for line in (f"No case of that run {moved}, so nothing was added.", *request.notes):
            click.echo(terminal(line))
        return
    added = add_turns(path, turns, mask=mask, source=request.source)
    for line in (*(f"note: {note}" for note in request.notes), *_lines(added, path, mask=mask)):
        click.echo(terminal(line))
    if not (added.new or added.already_there):
        context.exit(2)


def _lines(added: "Added", path: Path, *, mask: bool) -> Iterator[str]:
    named = f": {_named(added.new)}" if added.new else ""
    yield f"Added {len(added.new):,} case{'' if len(added.new) == 1 else 's'} to {path}{named}."
    if added.already_there:
        left = ", and left unmasked if it was" if mask else ""
        yield f"Already there{left}: {_named(added.already_there)}."
    for reason in dict.fromkeys(added.skipped.values()):
        yield f"Not added, because {reason}: {_named([n for n, r in added.skipped.items() if r == reason])}."
    if not added.new:
        return
    if added.partly_masked:
        yield f"Values that a tool call needs are not masked in: {_named(added.partly_masked)}."
    if added.with_attachments:
        yield f"Attachments are not masked in: {_named(added.with_attachments)}."
    advice = (
        "Keys, e-mail addresses and long numbers are masked, but names and other details are not."
        if mask
        else "--mask replaces keys, e-mail addresses and long numbers."
    )
    yield f"{path} holds trace content, so read it before you share it. {advice}"
    if added.total == len(added.new):
        yield "To test changes against it, name it under source.path, and set source.fixed_set: true."


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
