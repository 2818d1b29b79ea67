"""`whatifd impact`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from whatifd.cli.options import FILE
from whatifd.cli.outputs import private_output, show
from whatifd.config.reporting import Profile
from whatifd.errors import WhatifdError
from whatifd.impact.config import impact_config
from whatifd.impact.records import RANK, ImpactReport
from whatifd.impact.render import terminal_lines
from whatifd.impact.run import ImpactRun, write_impact
from whatifd.report.progress import Progress
from whatifd.report.publish import check_destinations
from whatifd.report.text import terminal

_Command = Callable[..., None]


def _choice(name: str, *choices: str, help: str) -> Callable[[_Command], _Command]:
    """An option whose first choice is its default."""
    return click.option(name, type=click.Choice(choices), default=choices[0], show_default=True, help=help)


@click.command()
@click.option(
    "--config", "-c", "config_path", type=FILE, help="The config. Not needed with --traces and --candidate."
)
@click.option(
    "--traces", multiple=True, metavar="PATH", help="A trace file, folder or glob. May be repeated."
)
@click.option("--candidate", metavar="MANIFEST", help="A YAML or JSON file, or a python:module:factory.")
@click.option("--baseline", metavar="MANIFEST|ID|REF", help="A manifest, a recorded one's id, or a git ref.")
@click.option("--filter", "filter_text", metavar="TERMS", help="Read only these traces, such as one agent's.")
@click.option("--name", help="The agent's name, in reports and for its recorded manifest.")
@click.option("--score-name", help="The score that says whether a trace passes.")
@_choice("--fail-on", "high", "medium", "none", help="The mildest structural verdict that exits 1.")
@_choice("--on-error", "fail", "warn", help="Whether a failure to run exits 2, or warns and exits 0.")
@_choice("--behavioral-check", "mock", "real", "off", help="Count the cost of a replay, or run it.")
@click.option(
    "--trace-window-days",
    type=click.FloatRange(0, 36500, min_open=True),
    help="Read only traces this recent. By default 30 for a live source, and all of a file.",
)
@click.option("--profile", type=click.Choice(get_args(Profile)), help="How much trace content reports hold.")
@click.option("--dry-run", is_flag=True, help="Record nothing, and call no model.")
@click.option("--output-json", type=FILE, help="Write the JSON report here.")
@click.option("--output-md", type=FILE, help="Write the Markdown report here.")
@click.option("--output-html", type=FILE, help="Write a one-file HTML report, with every affected trace.")
@click.pass_context
def command(context: click.Context, /, *, fail_on: str, on_error: str, **options: Any) -> None:
    """List the traces that a change will break, with no model call.

    Exits 1 if the verdict reaches --fail-on, and 2 on a failure to run.
    """
    report, problem = _run(**options)
    code = _exit_code(report, fail_on) if report else 0
    if problem and on_error == "fail" and code != 1:
        raise problem
    if problem:
        show([terminal(f"warning: {line}") for line in str(problem).split("\n")], err=True)
    context.exit(code)


def _run(
    *,
    behavioral_check: str,
    trace_window_days: float | None,
    profile: Profile | None,
    dry_run: bool,
    output_json: Path | None,
    output_md: Path | None,
    output_html: Path | None,
    **sources: Any,
) -> tuple[ImpactReport | None, WhatifdError | None]:
    """The report as far as it got, and what stopped it. A failed replay keeps the structural verdict."""
    named = {"json": output_json, "md": output_md, "html": output_html}
    paths = {kind: path for kind, path in named.items() if path}
    report = None
    try:
        run = ImpactRun(impact_config(**sources), profile=profile)
        check_destinations(paths, run.inputs())
        report = run.assess(
            window_days=trace_window_days, estimate=behavioral_check != "off", record=not dry_run
        )
        try:
            if behavioral_check == "real" and not dry_run:
                report = _replayed(run, report, trace_window_days)
        finally:
            report = run.finish(report, record=not dry_run)
            hint = ["", f"To search every affected trace: whatifd view {report.check_id}"]
            show(
                [*terminal_lines(report), *(hint if report.check_id and report.traces else [])],
                err=any(not path.is_file() and path.exists() for path in paths.values()),
            )
            write_impact(report, paths)
    except WhatifdError as error:
        return report, error
    return report, None


def _replayed(run: ImpactRun, report: ImpactReport, window_days: float | None) -> ImpactReport:
    from whatifd.impact.real_check import with_real_check
    from whatifd.judge_check.feature import JudgeCheckFeature
    from whatifd.review.feature import LabelsFeature

    with Progress(sys.stderr) as progress, private_output(run.config.folder):
        return with_real_check(
            run,
            report,
            features=lambda config, runtime: [JudgeCheckFeature(config, runtime), LabelsFeature(config)],
            window_days=window_days,
            progress=progress,
        )


def _exit_code(report: ImpactReport, fail_on: str) -> int:
    if fail_on == "none":
        return 0
    replayed = report.behavioral_check and report.behavioral_check.verdict_state
    if RANK[report.structural_verdict] >= RANK[fail_on] or replayed == "dont_ship":
        return 1
    return 2 if replayed == "inconclusive" else 0
