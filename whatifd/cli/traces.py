"""`whatifd traces`."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args

import click

from whatifd.cli.options import DEFAULT_CONFIG, FILE, field_mapping, fields_option
from whatifd.cli.process import reader_left
from whatifd.config import Config, load_config
from whatifd.config.filter import has_term
from whatifd.config.source import Format
from whatifd.report.text import terminal
from whatifd.traces.matching import Affected
from whatifd.traces.summary import Survey, snapshot, survey

_MOST_LISTED = 12


@click.command("traces")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--config", "-c", "config_path", type=FILE, help="Read this config's source and filters.")
@click.option("--format", "format_name", type=click.Choice(get_args(Format)), help="As source.format.")
@fields_option
@click.option("--filter", "filter_text", metavar="TERMS", help="Try a cohort filter, term by term.")
@click.option("--jsonl", is_flag=True, help="Print every trace in the native format, with its content.")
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
    if not paths and (format_name or fields or filter_text):
        raise click.UsageError("--format, --field and --filter go with a PATH. A config has keys for them.")
    if jsonl and filter_text:
        raise click.UsageError("--jsonl prints every trace. Leave out --filter.")
    if paths:
        config = _config_for(paths, format_name, fields, filter_text)
    else:
        config = load_config(config_path or DEFAULT_CONFIG)
    if jsonl:
        _print_jsonl(config)
    else:
        for label, text in _summary(
            survey(config, affected=_affected(config)), tried=filter_text is not None
        ):
            click.echo(terminal(f"{label:<16}{text or 'none'}"))


def _config_for(
    paths: tuple[str, ...], format_name: str | None, fields: tuple[str, ...], filter_text: str | None
) -> Config:
    mapping = field_mapping(fields)
    raw: dict[str, Any] = {"source": {"path": list(paths), "format": format_name, "fields": mapping}}
    if filter_text is not None:
        raw |= {
            "experiment_shape": "regression_check",
            "selection": {"baseline_cohort": {"filter": filter_text}},
        }
    return load_config(raw)


def _affected(config: Config) -> Affected | None:
    if not (config.impact and any(has_term(cohort.filter, "affected") for cohort in config.cohorts.values())):
        return None
    from whatifd.impact.run import open_impact

    return open_impact(config).severity


def _print_jsonl(config: Config) -> None:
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
