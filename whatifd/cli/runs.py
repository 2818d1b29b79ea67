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
@click.option("--impact", "only_checks", is_flag=True, help="List only the checks of whatifd impact.")
@click.option("--json", "as_json", is_flag=True, help="Print the runs, or else those checks, as JSON.")
def command(
    config_path: Path, branch: str | None, everything: bool, limit: int, only_checks: bool, as_json: bool
) -> None:
    """List earlier runs, oldest first, with their trend, and then the checks of whatifd impact."""
    from whatifd.history.render_runs import run_lines
    from whatifd.history.store import RunStore
    from whatifd.impact.checks import check_lines, load_checks
    from whatifd.report.text import terminal

    config = config_or_defaults(config_path)
    store, every_check = RunStore(config.folder), load_checks(config.folder)
    known = {run.experiment for run in store.runs} | {check.experiment for check in every_check}
    lines, records = [], []
    for name in sorted(known) if everything or not config.path else [config.experiment]:
        runs = [] if only_checks else [run for run in store.of(name) if branch in (None, run.branch)]
        checks = [
            check for check in every_check if check.experiment == name and branch in (None, check.branch)
        ]
        records += [each.model_dump(mode="json") for each in (checks if only_checks else runs)[-limit:]]
        if runs and not as_json:
            pin = store.pin_of(name)
            lines += ["", *run_lines(runs, limit=limit, pinned=pin.run_id if pin and pin.active else None)]
        if checks:
            lines += ["", *check_lines(checks, limit=limit)]
    if as_json:
        click.echo(json.dumps(records, indent=2))
        return
    advice = f"whatifd {'impact' if only_checks else 'fork'} leaves one."
    if every_check if only_checks else known:
        advice = "Other experiments or branches have some: try --all."
    show(lines[1:] or [terminal(f"There is no run to list in {store.folder}. {advice}")])
