"""`whatifd demo`."""

from pathlib import Path

import click

from whatifd.cli import fork
from whatifd.init.files import copy_demo
from whatifd.report.text import terminal


@click.command("demo")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="whatifd-demo")
@click.option(
    "--explain", is_flag=True, help="Test a prompt in which one edit of five is at fault, and find it."
)
@click.pass_context
def command(ctx: click.Context, folder: Path, explain: bool) -> None:
    """Copy a small rule-based support agent into FOLDER, and test a new prompt on its traces.

    Needs no key and no network. Files that are already there are kept, so edit them and run it again.
    """
    config = copy_demo(folder)
    config, flags = (config.with_name("explain.yaml"), ["--explain"]) if explain else (config, [])
    click.echo(terminal(" ".join(["Running whatifd fork --config", str(config), *flags])), err=True)
    with fork.command.make_context("fork", [f"--config={config}", *flags], parent=ctx) as inner:
        fork.command.invoke(inner)
