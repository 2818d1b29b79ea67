"""`whatifd explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whatifd.cli.options import FILE, settings_option
from whatifd.cli.outputs import is_stdout, private_output, profile_option, show
from whatifd.errors import WhatifdError

if TYPE_CHECKING:
    from whatifd.config import Config
    from whatifd.experiment.options import ForkOptions
    from whatifd.explain.records import Explanation
    from whatifd.result import Report


@click.command("explain")
@click.argument("run", required=False)
@click.option("--config", "-c", "config_path", type=FILE, help="The config; by default that of the run.")
@settings_option
@click.option("--dry-run", is_flag=True, help="Show the cost, with no model call.")
@click.option("--resume", is_flag=True, help="Take up the last explanation of this run where it stopped.")
@profile_option
@click.option("--output-json", "json", type=FILE, help="Write the explanation as JSON.")
@click.option("--output-md", "md", type=FILE, help="Write the run's Markdown report, with the explanation.")
@click.option("--output-html", "html", type=FILE, help="Write the run's HTML report, with the explanation.")
@click.pass_context
def command(
    ctx: click.Context,
    /,
    run: str | None,
    config_path: Path | None,
    settings: tuple[str, ...],
    dry_run: bool,
    resume: bool,
    profile: str | None,
    **outputs: Path | None,
) -> None:
    """Find the edits that did a run's harm, say what broke, and judge the change without them.

    RUN is a run id, its start or end, or a JSON report. The default is the newest run.
    Exits 0 when it has finished, whatever it found, and 2 when it could not.
    """
    from whatifd.api import run_explain
    from whatifd.base.home import write_whole
    from whatifd.config import load_config
    from whatifd.explain.render import terminal_lines
    from whatifd.explain.run import ExplainOptions
    from whatifd.report.privacy import apply_profile
    from whatifd.report.progress import Progress
    from whatifd.report.publish import check_destinations, write_reports
    from whatifd.report.text import terminal
    from whatifd.report.view import find_run
    from whatifd.result import Report

    path, report = find_run(config_path, run, Report)
    config = load_config(config_path or _config_of(report, path), settings=settings)
    shown, named = config.reporting.profile_for(profile), {kind: to for kind, to in outputs.items() if to}
    given = Path(run) if run else None  # `path` may be its kept, fuller copy.
    check_destinations(named, [path, *filter(None, [given, config.path]), *config.files])
    try:
        with Progress(sys.stderr) as progress, private_output(config.folder):
            options = ExplainOptions(
                resume=resume, dry_run=dry_run, report_paths=[*named.values()], progress=progress
            )
            found = run_explain(config, path, report, options)
    except KeyboardInterrupt:
        raise WhatifdError("Interrupted. Finished results are kept; add --resume to go on.") from None
    if isinstance(found, list):
        show([terminal(line) for line in found])
        return
    show(terminal_lines(found.cut(shown)), err=any(map(is_stdout, named.values())))
    if "json" in named:
        write_whole(named.pop("json"), found.cut(shown).to_json())
    write_reports(_with(apply_profile(report, shown), found), named)
    ctx.exit(2 if found.stopped else 0)


def after_fork(config: "Config", report: "Report", options: "ForkOptions") -> "Report":
    """The report with its explanation. Whatever goes wrong here, the verdict stands and is reported."""
    from whatifd.api import run_explain
    from whatifd.base.usage import Usage
    from whatifd.base.usercode import describe
    from whatifd.explain.run import ExplainOptions
    from whatifd.report.view import find_run

    spent = (
        Usage(model_calls=report.spend.model_calls, cost_usd=report.spend.cost_usd)
        if report.spend
        else Usage()
    )
    own = ExplainOptions(
        if_changed=options.if_changed,
        spent=spent,
        report_paths=options.report_paths,
        progress=options.progress,
    )
    try:
        found = run_explain(config, *find_run(config.path, report.runtime.run_id, type(report)), own)
    except (Exception, KeyboardInterrupt) as error:
        cause = error if isinstance(error, WhatifdError) else f"It ended with {describe(error)}."
        options.progress.note(f"Warning: the run was not explained. {cause}")
        return report
    assert not isinstance(found, list)  # Only a dry run gives lines.
    return _with(report, found)


def _with(report: "Report", explanation: "Explanation") -> "Report":
    return report.model_copy(update={"explanation": explanation.cut(report.profile)})


def _config_of(report: "Report", path: Path) -> Path:
    """Beside the `.whatifd/` that keeps the run, or else where the report says."""
    if not report.runtime.config_path:
        raise WhatifdError(f"Run {report.runtime.run_id} names no config file. Name one with --config.")
    named, above = Path(report.runtime.config_path), path.parent.parent
    return above.parent / named.name if above.name == ".whatifd" else named
