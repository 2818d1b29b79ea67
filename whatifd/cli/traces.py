"""`whatifd traces`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import get_args

import click

from whatifd.cli.options import DEFAULT_CONFIG, FILE, field_mapping, fields_option
from whatifd.cli.process import reader_left
from whatifd.config import Config, load_config
from whatifd.config.filter import has_term
from whatifd.config.source import Format
from whatifd.report.text import terminal
from whatifd.traces.filtered import matching_traces, with_filter
from whatifd.traces.matching import Affected
from whatifd.traces.native import native_line
from whatifd.traces.summary import Survey, snapshot, survey

_MOST_LISTED = 12


@click.command("traces")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--config", "-c", "config_path", type=FILE, help="Read this config's source and filters.")
@click.option("--format", "format_name", type=click.Choice(get_args(Format)), help="As source.format.")
@fields_option
@click.option(
    "--filter", "filter_text", metavar="TERMS", help="Try a filter term by term, or print its traces."
)
@click.option("--jsonl", is_flag=True, help="Print the traces in the native format, with its content.")
def command(
    paths: tuple[str, ...],
    config_path: Path | None,
    format_name: str | None,
    fields: tuple[str, ...],
    filter_text: str | None,
    jsonl: bool,
) -> None:
    """Show what PATH holds (a file, a folder or a glob), or else the config's source."""
    if paths and config_path:
        raise click.UsageError("Give either PATH or --config.")
    if not paths and (format_name or fields):
        raise click.UsageError("--format and --field go with a PATH. A config has keys for them.")
    config = _config_for(paths, format_name, fields) if paths else load_config(config_path or DEFAULT_CONFIG)
    if filter_text is not None:
        config = with_filter(config, filter_text)
    if jsonl:
        _print_jsonl(config, is_filtered=filter_text is not None)
    else:
        for label, text in _summary(
            survey(config, affected=affected_of(config)), tried=filter_text is not None
        ):
            click.echo(terminal(f"{label:<16}{text or 'none'}"))


def _config_for(paths: tuple[str, ...], format_name: str | None, fields: tuple[str, ...]) -> Config:
    mapping = field_mapping(fields)
    return load_config({"source": {"path": list(paths), "format": format_name, "fields": mapping}})


def affected_of(config: Config) -> Affected | None:
    """What the filter term `affected:` asks, if a cohort has it."""
    if not (config.impact and any(has_term(cohort.filter, "affected") for cohort in config.cohorts.values())):
        return None
    from whatifd.impact.run import open_impact

    return open_impact(config).severity


def _print_jsonl(config: Config, *, is_filtered: bool) -> None:
    lines: Iterator[bytes]
    notes: Sequence[str]
    if is_filtered:
        traces, notes = matching_traces(config, affected=affected_of(config))
        lines = map(native_line, traces)
    else:
        lines, notes = snapshot(config)
    sys.stdout.buffer.writelines(takewhile(lambda _: not reader_left.is_set(), lines))
    sys.stdout.buffer.flush()
    for note in notes:
        click.echo(terminal(f"note: {note}"), err=True)


def _summary(found: Survey, *, tried: bool) -> Iterator[tuple[str, str]]:
    """Each row's label and text."""
    formats = (
        f"{name} ({n:,} file{'s' if n > 1 else ''})" if n else name for name, n in found.formats.items()
    )
    scores = Counter(
        {"{} ({:g} to {:g})".format(s, *found.score_ranges[s]): n for s, n in found.scores.items()}
    )
    replayable = found.count - sum(map(len, found.unreplayable.values()))
    yield "Source", found.description
    yield "Format", ", ".join(formats)
    yield "Traces", f"{found.count:,}, of which {replayable:,} can be replayed"
    if found.period:
        yield "Recorded", "{:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*found.period)
    counters = {"With": found.having, "Scores": scores, "Tags": found.tags, "Models": found.models}
    for label, counter in (counters | {"Tool calls": found.tools}).items():
        yield label, _listed(counter)
    for reason, ids in found.unreplayable.items():
        yield "Not replayable", f"{len(ids):,}: {reason} ({', '.join(ids[:3])}{', ...' if ids[3:] else ''})"
    for cohort, steps in found.funnels.items():
        label = "Filter" if tried else f"{cohort.capitalize()} cohort"
        yield label, ", then ".join(f"{text} leaves {left:,}" for text, left in steps)
    for note in found.notes:
        yield "Note", note


def _listed(counter: Counter[str]) -> str:
    more = f" and {len(counter) - _MOST_LISTED:,} more" if len(counter) > _MOST_LISTED else ""
    return ", ".join(f"{name}: {n:,}" for name, n in counter.most_common(_MOST_LISTED)) + more
