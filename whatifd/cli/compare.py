"""`whatifd compare`."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whatifd.cli.options import FILE, config_option, settings_option
from whatifd.cli.outputs import Outputs, private_output, show
from whatifd.errors import WhatifdError

if TYPE_CHECKING:
    from whatifd.compare.result import CompareReport

_FAILING = {"inconclusive": (1, 2), "dont-ship": (1,), "none": ()}


@click.command("compare")
@config_option
@settings_option
@click.option("--model", "models", multiple=True, help="A model to try. Repeatable.")
@click.option("--prompt", "prompts", multiple=True, help="A prompt's file or text, to try with each model.")
@click.option(
    "--choose", type=click.Choice(["cheapest", "fastest", "best"]), help="In place of the config's."
)
@click.option("--all", "settles_all", is_flag=True, help="Run every candidate to its verdict.")
@click.option("--dry-run", is_flag=True, help="Check everything and show the cost, with no model call.")
@click.option("--resume", is_flag=True, help="Take up the last run of this comparison where it stopped.")
@click.option(
    "--profile",
    type=click.Choice(["minimal", "default", "review", "forensic"]),
    help="How much trace content the reports hold, in place of reporting.profile.",
)
@click.option("--output-json", type=FILE, help="Write the JSON report here, not in .whatifd/reports.")
@click.option("--output-md", type=FILE, help="Write the Markdown report here, not in .whatifd/reports.")
@click.option("--output-html", type=FILE, help="Write a one-file HTML report.")
@click.option(
    "--print-paths",
    is_flag=True,
    help="Print only the reports' paths, the verdict and the choice, as JSON. The summary goes to stderr.",
)
@click.option(
    "--fail-on",
    type=click.Choice(list(_FAILING)),
    default="inconclusive",
    show_default=True,
    help="The mildest verdict that fails. A failure to run always exits 2.",
)
@click.pass_context
def command(ctx: click.Context, /, config_path: Path, fail_on: str, print_paths: bool, **flags: Any) -> None:
    """Find the cheapest, the fastest or the best of several models and prompts that is no worse.

    Candidates come from --model and --prompt, or else from the config. Exits 0 with a choice, 1 if every
    candidate does harm, and 2 otherwise.
    """
    from whatifd.base.event_loop import run_to_end
    from whatifd.compare.run import compare, with_candidates
    from whatifd.config import load_config
    from whatifd.experiment.options import ForkOptions
    from whatifd.report.progress import Progress
    from whatifd.report.text import terminal

    named = {kind: path for kind in ("json", "md", "html") if (path := flags[f"output_{kind}"])}
    outputs = Outputs(named=named, inputs=(config_path,))
    result = None
    try:
        config = load_config(config_path, settings=flags["settings"])
        config = with_candidates(config, None, flags["models"], flags["prompts"], flags["choose"])
        outputs.check(*config.files)
        with Progress(sys.stderr) as progress, private_output(config.folder):
            shared = {name: flags[name] for name in ("dry_run", "resume", "profile")}
            options = ForkOptions(**shared, report_paths=outputs.paths, progress=progress)
            result = run_to_end(compare(config, options, settles_all=flags["settles_all"]))
    except KeyboardInterrupt:
        raise WhatifdError("Interrupted. Finished results are kept; add --resume to go on.") from None
    finally:
        if not (result and result.report):
            outputs.set_aside_stale()
    if not (result.report and result.full):
        show([terminal(line) for line in result.lines])
        return
    _publish(result.report, result.full, config.folder, named, print_paths=print_paths)
    result.delivered()
    code = result.report.exit_code
    ctx.exit(code if result.report.failed_to_run or code in _FAILING[fail_on] else 0)


def _publish(
    report: "CompareReport",
    full: "CompareReport",
    project: Path,
    named: Mapping[str, Path],
    *,
    print_paths: bool,
) -> None:
    from whatifd.base.home import is_stream, write_whole
    from whatifd.compare.render import summary
    from whatifd.report.text import terminal
    from whatifd.store.reports import fresh_path

    run_id, aside = report.runtime.run_id, print_paths or any(map(is_stream, named.values()))
    show(summary(report), err=aside)
    formats = {"json": report.to_json, "md": report.to_markdown, "html": report.to_html}
    paths = {
        kind: named.get(kind) or fresh_path(project, "reports", run_id, f".{kind}")
        for kind in ("json", "md", *named)
    }
    for kind, path in paths.items():
        write_whole(path, formats[kind]())
    write_whole(page := fresh_path(project, "evidence", run_id, ".html"), full.to_html())
    lines = [f"Evidence: {page.absolute().as_uri()}", *(f"Wrote {path}" for path in paths.values())]
    show(list(map(terminal, lines)), err=aside)
    if print_paths:
        written = {f"report_{kind}": str(path.absolute()) for kind, path in paths.items()}
        click.echo(json.dumps({**written, "verdict": report.verdict_state, "choice": report.choice}))
