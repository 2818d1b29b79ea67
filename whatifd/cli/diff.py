"""`whatifd diff`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whatifd.cli.options import DEFAULT_CONFIG, config_option
from whatifd.cli.outputs import Outputs, output_options

if TYPE_CHECKING:
    from whatifd.config import Config


def config_or_defaults(path: Path, settings: Sequence[str] = ()) -> "Config":
    """The config. Where none is named and there is none here, the defaults."""
    from whatifd.config import load_config

    if path == DEFAULT_CONFIG and not path.exists():
        return load_config({"source": {"path": "."}}, settings=settings)
    return load_config(path, settings=settings)


def scale_option(flag: str, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An option for the worst and the best value of a file's numbers, passed as `scale`."""

    def ordered(_context: click.Context, _option: click.Parameter, ends: tuple[float, float]) -> object:
        if not 0 < ends[1] - ends[0] < float("inf"):
            raise click.BadParameter("give the worst value and then the best, such as 1 5.")
        return ends

    return click.option(
        flag,
        "scale",
        type=(float, float),
        default=(0, 1),
        callback=ordered,
        metavar="WORST BEST",
        help=f"{text}  [default: 0 1]",
    )


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@config_option
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Set a key, such as history.tolerance=0.1."
)
@scale_option("--range", "The scale of a table's or an Inspect log's scores.")
@output_options
def command(
    first: str,
    second: str,
    config_path: Path,
    settings: tuple[str, ...],
    scale: tuple[float, float],
    outputs: Outputs,
) -> None:
    """Compare B with A, case by case, and give a verdict on B.

    Each is a run id, a JSON report, an Inspect log, or a table with item_id and score, and perhaps trial
    and cluster. The config is optional; its decision, trust_floor and history sections apply.
    """
    from whatifd.pipeline.diff import run_diff

    config = config_or_defaults(config_path, settings)
    outputs.check()
    report = run_diff(first, second, config, scale=scale)
    click.get_current_context().exit(outputs.finish(report, config.folder))
