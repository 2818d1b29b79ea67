"""`whatifd cache`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from whatifd.base.home import home_of
from whatifd.cli.options import DEFAULT_CONFIG, config_option
from whatifd.errors import WhatifdError
from whatifd.report import kept
from whatifd.report.text import columns, terminal
from whatifd.store import maintenance
from whatifd.store.database import FILE_NAME, STALE_DAYS, DamagedError, Database
from whatifd.types.policy import TrustFloor

_EXPIRY_DAYS = TrustFloor().max_cache_age_days


@click.group("cache")
def command() -> None:
    """Inspect and maintain the stored traces, replays and scores. Run history is never touched."""


@contextmanager
def _store(config_path: Path) -> Iterator[Database]:
    project = config_path.absolute().parent
    if config_path != DEFAULT_CONFIG and not config_path.exists():
        raise WhatifdError(f"There is no config at {config_path}. Check the path.")
    if not any((home_of(project) / name).exists() for name in (FILE_NAME, "evidence")):
        click.echo(terminal(f"There is no store in {home_of(project)}. The first whatifd fork makes one."))
        raise click.exceptions.Exit(0)
    database = Database(project, lambda note: click.echo(terminal(note), err=True))
    try:
        yield database
    except DamagedError:
        raise WhatifdError(
            f"{database.path} is damaged. Run whatifd cache rebuild to keep what is whole."
        ) from None
    finally:
        database.close()


@command.command()
@config_option
def stats(config_path: Path) -> None:
    """Count the entries, by kind and age."""
    with _store(config_path) as database:
        rows = [
            [h.kind, *(f"{n:,}" for n in (h.entries, h.reusable, h.stale, h.expired)), f"{h.bytes / 1e6:.2f}"]
            for h in maintenance.holdings(database, _EXPIRY_DAYS)
        ]
        header = ["Kind", "Entries", "Reusable", f"Over {STALE_DAYS} days", "Expired", "MB"]
        click.echo("\n".join([terminal(str(database.path)), *columns(header, rows, align="lrrrrr")]))


@command.command()
@config_option
def verify(config_path: Path) -> None:
    """Check the file, each entry's checksum and each kept run. Exits 2 if any is damaged."""
    with _store(config_path) as database:
        click.echo(f"All {maintenance.verify(database):,} entries are whole.")
        click.echo(f"All {kept.verify(database.path.parent / 'evidence'):,} kept runs are whole.")


@command.command()
@config_option
@click.option(
    "--older-than-days",
    type=click.FloatRange(0),
    default=_EXPIRY_DAYS,
    show_default=True,
    help="0 deletes all.",
)
def prune(config_path: Path, older_than_days: float) -> None:
    """Delete old entries, with the full reports and logs of that age."""
    with _store(config_path) as database:
        entries, files = maintenance.prune(database, older_than_days)
        kept.drop_unused(database.path.parent / "evidence")
        click.echo(f"Deleted {entries:,} entries and {files:,} files.")


@command.command()
@config_option
def rebuild(config_path: Path) -> None:
    """Set the store aside, and start a new one with the entries that are whole."""
    with _store(config_path) as database:
        kept.rebuild(database.path.parent / "evidence")
        click.echo(f"Kept {maintenance.rebuild(database):,} entries.")
