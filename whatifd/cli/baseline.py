"""`whatifd baseline`."""

import json
from pathlib import Path

import click

from whatifd.cli.options import config_option
from whatifd.cli.outputs import show
from whatifd.config import load_config
from whatifd.git import current_branch
from whatifd.history import pins
from whatifd.history.lineage import lineage_of
from whatifd.history.render import SOURCES
from whatifd.history.render_runs import described
from whatifd.history.store import RunStore
from whatifd.report.text import terminal


def _say(*lines: str) -> None:
    show([terminal(line) for line in lines])


@click.group()
def command() -> None:
    """Pin, unpin or show the baseline run."""


@command.command()
@click.argument("run", required=False)
@config_option
def pin(run: str | None, config_path: Path) -> None:
    """Make RUN the baseline on every branch, and accept its level.

    RUN is a run id, or the start or end of one. By default it is the latest run on this branch.
    """
    config = load_config(config_path)
    pinned = pins.pin(config.folder, config.experiment, run)
    _say(
        f"Pinned {described(pinned)}.",
        f"It is the baseline of {pinned.experiment} on every branch. Commit .whatifd/runs to share it.",
    )


@command.command()
@config_option
def unpin(config_path: Path) -> None:
    """Go back to the last passing run."""
    config = load_config(config_path)
    if released := pins.unpin(config.folder, config.experiment):
        _say(f"Unpinned {released.run_id}. Slow decay is still measured from that run on.")
    else:
        _say(f"{config.experiment} has no pin.")
    if config.history.strategy == "pinned":
        _say("history.strategy is pinned, so whatifd fork needs a pin before it can run.")


@command.command("show")
@config_option
@click.option("--branch", help="The branch to show it for, in place of this one.")
@click.option("--json", "as_json", is_flag=True, help="Print its record, without the cases, or null.")
def show_baseline(config_path: Path, branch: str | None, as_json: bool) -> None:
    """Show the run that the next one will be compared with."""
    config = load_config(config_path)
    branch = branch or current_branch(config.folder)
    lineage = lineage_of(RunStore(config.folder), config.experiment, branch, config.history)
    if as_json:
        click.echo(json.dumps(lineage.baseline and lineage.baseline.model_dump(mode="json"), indent=2))
    elif lineage.baseline and lineage.source:
        _say(f"The baseline is {SOURCES[lineage.source]}:", described(lineage.baseline))
    else:
        _say(
            f"{config.experiment} has no baseline: no run has passed on this branch or on "
            f"{config.history.fallback_baseline}, and none is pinned."
        )
