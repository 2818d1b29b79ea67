"""`whatifd fork`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from whatifd.cli.explain import after_fork
from whatifd.cli.options import FILE, config_option, settings_option
from whatifd.cli.outputs import Outputs, output_options, private_output, profile_option, show
from whatifd.errors import WhatifdError


@click.command("fork")
@config_option
@settings_option
@click.option("--dry-run", is_flag=True, help="Check everything and show the cost, with no model call.")
@click.option("--resume", is_flag=True, help="Take up the last run of this config where it stopped.")
@click.option("--if-changed", is_flag=True, help="Skip, with exit 0, when there is nothing to test.")
@click.option("--from-report", type=FILE, help="Replay the traces of this JSON report.")
@click.option(
    "--trace", "trace_ids", multiple=True, metavar="ID", help="With --from-report: only this trace."
)
@click.option("--explain", is_flag=True, help="After a block, find the edits at fault. The exit code stays.")
@profile_option
@output_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    config_path: Path,
    settings: tuple[str, ...],
    outputs: Outputs,
    explain: bool,
    **flags: Any,
) -> None:
    """Replay traces with and without a change, and give a verdict.

    Exits 0 for Ship, 1 for Don't Ship, and 2 for Inconclusive or a failure to run.
    """
    from whatifd.api import run_fork
    from whatifd.config import load_config
    from whatifd.experiment.options import ForkOptions
    from whatifd.report.progress import Progress
    from whatifd.report.text import terminal

    if flags["trace_ids"] and not flags["from_report"]:
        raise click.UsageError("--trace picks from a report. Add --from-report.")
    config = load_config(config_path, settings=settings)
    outputs.check(*config.files)
    options, stderr = (
        ForkOptions(**flags, report_paths=outputs.paths, progress=Progress(sys.stderr)),
        sys.stderr,
    )
    try:
        with private_output(config.folder):
            with options.progress:
                result = run_fork(config, options)
            report = result.report
            if explain and report and report.verdict_state != "ship" and not result.stopped:
                with Progress(stderr) as progress:
                    report = after_fork(config, report, replace(options, progress=progress))
    except KeyboardInterrupt:
        raise WhatifdError("Interrupted. Finished results are kept; add --resume to go on.") from None
    if report:
        code = outputs.finish(report, config.folder, failed_to_run=result.stopped)
        result.delivered()
        ctx.exit(code)
    show([terminal(line) for line in result.lines])
