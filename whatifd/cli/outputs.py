"""The report options of `fork` and `diff`, and how those commands end."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whatifd.base.home import open_home
from whatifd.cli.options import FILE
from whatifd.cli.process import output_sent_to
from whatifd.errors import WhatifdError

if TYPE_CHECKING:
    from whatifd.report.result import BaseReport

_FORMATS = {
    "json": "Write the JSON report here, not in .whatifd/reports.",
    "md": "Write the Markdown report here, not in .whatifd/reports.",
    "html": "Write a one-file HTML report.",
    "junit": "Write JUnit XML.",
    "csv": "Write each trace's scores as CSV.",
}
_FAILING = {"inconclusive": ("dont_ship", "inconclusive"), "dont-ship": ("dont_ship",), "none": ()}

profile_option = click.option(
    "--profile",
    type=click.Choice(["minimal", "default", "review", "forensic"]),
    help="How much trace content the reports hold, in place of reporting.profile.",
)


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where the reports go, and which verdicts fail. `inputs` are the command's other arguments."""

    named: dict[str, Path]
    inputs: tuple[Path, ...] = ()
    print_paths: bool = False
    fail_on: str = "inconclusive"
    _settled: set[Path] = field(default_factory=set)

    @property
    def paths(self) -> list[Path]:
        """The report files that the user named."""
        return list(self.named.values())

    def check(self, *inputs: Path) -> None:
        """Refuse, before anything is spent, paths that are unwritable or among the run's `inputs`."""
        from whatifd.report.publish import check_destinations

        try:
            check_destinations(self.named, (*self.inputs, *inputs))
        except WhatifdError:
            self._settled.update(self.paths)
            raise

    def finish(self, report: "BaseReport", project: Path, *, failed_to_run: bool = False) -> int:
        """Write the reports, print the summary, and return the exit code."""
        from whatifd.report.publish import destinations, write_reports
        from whatifd.report.terminal import summary
        from whatifd.report.text import terminal

        aside = self.print_paths or any(map(is_stdout, self.paths))
        try:
            paths = destinations(report, project, self.named)
            self._settled.update(self.paths)
            write_reports(report, paths)
        finally:
            show(summary(report), err=aside)
        show([terminal(f"Wrote {_short(path)}") for path in paths.values()], err=aside)
        if self.print_paths:
            written = {f"report_{kind}": str(path.absolute()) for kind, path in paths.items()}
            click.echo(json.dumps({**written, "verdict": report.verdict_state}))
        if failed_to_run:
            return 2
        return report.exit_code if report.verdict_state in _FAILING[self.fail_on] else 0

    def set_aside_stale(self) -> None:
        """In CI, rename what an earlier run left where this one wrote nothing, so that no step posts it."""
        inputs = set(map(os.path.realpath, self.inputs))
        for path in set(self.paths) - self._settled if os.environ.get("CI") else ():
            with suppress(OSError):
                if path.is_file() and not path.is_symlink() and os.path.realpath(path) not in inputs:
                    path.replace(path.with_name(f"{path.name}.previous"))


def show(lines: list[str], *, err: bool = False) -> None:
    """Print lines, with their colours only on a terminal that wants them."""
    click.echo("\n".join(lines), err=err, color=False if os.environ.get("NO_COLOR") else None)


@contextmanager
def private_output(project: Path) -> Iterator[None]:
    """What a scorer or its children print may be trace content, so it goes to the project's private log."""
    path = open_home(project, "logs") / "scorer.log"
    try:
        log = path.open("w", buffering=1, encoding="utf-8", errors="replace")
    except OSError as error:
        raise WhatifdError(
            f"Cannot write {path}: {error.strerror}. Free some space, or make it writable."
        ) from None
    try:
        with output_sent_to(log):
            yield
    finally:
        with suppress(OSError):  # A log that no longer fits must not cost the verdict.
            log.close()


def is_stdout(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def output_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the report options to a command, which receives them as one `outputs` argument."""

    @wraps(command)
    def gather(*arguments: Any, print_paths: bool, fail_on: str, **options: Any) -> Any:
        named = {kind: path for kind in _FORMATS if (path := options.pop(f"output_{kind}"))}
        inputs = tuple(Path(value) for value in options.values() if isinstance(value, str | Path))
        outputs = Outputs(named=named, inputs=inputs, print_paths=print_paths, fail_on=fail_on)
        try:
            return command(*arguments, outputs=outputs, **options)
        finally:
            outputs.set_aside_stale()

    options = [
        *(click.option(f"--output-{kind}", type=FILE, help=text) for kind, text in _FORMATS.items()),
        click.option(
            "--print-paths",
            is_flag=True,
            help="Print only the reports' paths and the verdict, as JSON. The summary goes to stderr.",
        ),
        click.option(
            "--fail-on",
            type=click.Choice(list(_FAILING)),
            default="inconclusive",
            show_default=True,
            help="The mildest verdict that fails. A failure to run always exits 2.",
        ),
    ]
    for option in reversed(options):
        option(gather)
    return gather
