"""`whatifd comment`."""

from dataclasses import replace
from pathlib import Path

import click

from whatifd.cli.options import FILE
from whatifd.compare.render import comment as compare_comment
from whatifd.compare.result import CompareReport
from whatifd.impact import render
from whatifd.impact.records import ImpactReport
from whatifd.report.comment import Comment
from whatifd.report.posting import post_report
from whatifd.report.reading import read_json, validated
from whatifd.result import Report


@click.command()
@click.argument("report", type=FILE)
@click.option(
    "--mode",
    type=click.Choice(["update", "new", "off"]),
    default="update",
    show_default=True,
    help="Update the experiment's comment, add a new one, or write only the job summary.",
)
@click.option("--config", "-c", "config", type=FILE, help="The run's config, which names its comment.")
@click.option(
    "--kind",
    type=click.Choice(["fork", "compare", "impact"]),
    default="fork",
    show_default=True,
    help="The command that ran, for when it left no report.",
)
@click.option("--exit-code", type=int, help="The run's exit code, which tells a skip from a failure.")
def command(report: Path, mode: str, config: Path | None, kind: str, exit_code: int | None) -> None:
    """Post a JSON report of fork, compare, diff or impact on the pull request, and in the job summary.

    Works in GitHub Actions with GITHUB_TOKEN, and in GitLab CI with GITLAB_TOKEN. Elsewhere it prints
    the comment. If the run left no report, the comment says so in place of the earlier verdict.
    """
    for line in post_report(report, _load, config=config, kind=kind, exit_code=exit_code, mode=mode):
        click.echo(line)


def _load(path: Path) -> Report | Comment:
    data = read_json(path)
    if "structural_verdict" in data:
        return render.comment(validated(ImpactReport, data, path))
    if "choice" in data:
        comparison = validated(CompareReport, data, path)
        commit, says_ship = comparison.runtime.commit, comparison.verdict_state == "ship"
        return replace(compare_comment(comparison), kind="compare", commit=commit, says_ship=says_ship)
    return validated(Report, data, path)
