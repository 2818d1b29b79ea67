"""`whatifd diff`."""

from pathlib import Path

import click

from whatifd.cli.options import config_option, config_or_defaults, scale_option, settings_option
from whatifd.cli.outputs import Outputs, output_options


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@config_option
@settings_option
@scale_option("--range", "The scale of the scores in a table or another tool's results.")
@click.option(
    "--allow-removed",
    is_flag=True,
    help="Leave out the cases that B lacks, rather than count them against it.",
)
@output_options
def command(
    first: str,
    second: str,
    config_path: Path,
    settings: tuple[str, ...],
    scale: tuple[float, float],
    allow_removed: bool,
    outputs: Outputs,
) -> None:
    """Compare B with A, case by case, and give a verdict on B.

    Each is a run id, a JSON report, an Inspect log, the results of promptfoo or DeepEval, or a table with
    item_id and score, and perhaps trial and cluster. results.json#2 is the second column of promptfoo's.
    The config is optional; its decision, trust_floor and history sections apply.
    """
    from whatifd.diff.run import run_diff

    config = config_or_defaults(config_path, settings)
    outputs.check()
    report = run_diff(first, second, config, scale=scale, allow_removed=allow_removed)
    click.get_current_context().exit(outputs.finish(report, config.folder))
