"""`whatifd review`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whatifd.base.home import CONFIG_NAME
from whatifd.cli.options import FILE
from whatifd.cli.outputs import show
from whatifd.cli.view import runs_config_option

if TYPE_CHECKING:
    from whatifd.review.server import ReviewServer


@click.command()
@click.argument("run", required=False)
@runs_config_option
@click.option(
    "--count",
    "-n",
    type=click.IntRange(1),
    default=40,
    show_default=True,
    help="The most pairs to ask about.",
)
@click.option("--trace", "traces", multiple=True, metavar="ID", help="Pick this trace's pairs. Repeatable.")
@click.option("--worse", is_flag=True, help="Pick the pairs that the judge scored worse.")
@click.option(
    "--cases", type=FILE, help="The set that the key c adds to.  [default: cases.jsonl, by the config]"
)
@click.option("--mask", is_flag=True, help="Mask the cases that are saved, as whatifd cases add --mask does.")
@click.option("--port", type=click.IntRange(1, 65535), help="The loopback port. By default, a free one.")
@click.option("--open/--no-open", "launch", default=True, help="Open a browser, or only print the address.")
@click.option("--summary", is_flag=True, help="Ask nothing: apply the stored labels, and print the result.")
def command(
    run: str | None,
    config_path: Path | None,
    count: int,
    traces: tuple[str, ...],
    worse: bool,
    cases: Path | None,
    mask: bool,
    port: int | None,
    launch: bool,
    summary: bool,
) -> None:
    """Label a random sample of a run's pairs, blind, and correct the judge by them.

    RUN is a run id, its start or end, or a JSON report. The default is the newest run. Labels on pairs
    that you pick are shown, but are in no estimate. Exits as whatifd fork does, by the corrected verdict.
    """
    from whatifd.report import terminal
    from whatifd.report.privacy import apply_profile
    from whatifd.result import Report
    from whatifd.review.keep_case import keep_case
    from whatifd.review.kept_run import open_run
    from whatifd.review.server import ReviewServer
    from whatifd.review.sitting import Sitting

    kept = open_run(config_path, run, Report)
    if not summary:
        sitting = Sitting(kept.project, kept.refresh(), count=count, traces=traces, worse=worse)
        if sitting.queue:
            config = config_path or kept.project / Path(kept.report.runtime.config_path or CONFIG_NAME).name
            keep = partial(keep_case, cases or kept.project / "cases.jsonl", config, kept.report, mask=mask)
            server = ReviewServer(sitting, port=port or 0, refresh=kept.refresh, keep_case=keep)
            click.echo(f"Label {len(sitting.queue):,} pairs of run {kept.path.stem} at {server.url}")
            click.echo("Each answer is saved at once. Press q there, or Ctrl-C here, to finish.")
            _serve(server, launch=launch)
            click.echo(
                f"\nAnswers saved: {sitting.done:,}. Commit .whatifd/runs/labels so that CI sees them.\n"
            )
        else:
            click.echo("Every pair of this run has a label.\n")
    report = kept.refresh()
    kept.refresh_alike()
    show(terminal.summary(apply_profile(report, "default")))
    click.get_current_context().exit(report.exit_code)


def _serve(server: "ReviewServer", *, launch: bool) -> None:
    import threading
    import webbrowser

    from whatifd.base.event_loop import run_to_end

    if launch:  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        run_to_end(server.serve())
