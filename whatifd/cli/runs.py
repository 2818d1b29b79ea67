"""`whatifd runs`."""

import json
from pathlib import Path

import click

from whatifd.cli.options import config_option, config_or_defaults
from whatifd.cli.outputs import show


@click.command()
@config_option
@click.option("--branch", help="List only this branch's runs.")
@click.option(
    "--all", "everything", is_flag=True, help="List every experiment's runs, not only the config's."
)
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="The most runs of an experiment.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the records, without their cases, as JSON.")
def command(config_path: Path, branch: str | None, everything: bool, limit: int, as_json: bool) -> None:
    """List earlier runs, oldest first, with their trend."""
    from whatifd.history.render_runs import run_lines
    from whatifd.history.store import RunStore
    from whatifd.report.text import terminal

    config = config_or_defaults(config_path)
    store = RunStore(config.folder)
    names = (
        sorted({run.experiment for run in store.runs})
        if everything or not config.path
        else [config.experiment]
    )
    listed = {name: [run for run in store.of(name) if branch in (None, run.branch)] for name in names}
    if as_json:
        records = [run.model_dump(mode="json") for runs in listed.values() for run in runs[-limit:]]
        click.echo(json.dumps(records, indent=2))
        return
    lines = []
    for name, runs in listed.items():
        if runs:
            pin = store.pin_of(name)
            lines += ["", *run_lines(runs, limit=limit, pinned=pin.run_id if pin and pin.active else None)]
    advice = (
        "Other experiments or branches have some: try --all." if store.runs else "whatifd fork leaves one."
    )
    show(lines[1:] or [terminal(f"There is no run to list in {store.folder}. {advice}")])
