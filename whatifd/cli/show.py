"""`whatifd show`."""

from pathlib import Path

import click

from whatifd.cli.outputs import show
from whatifd.cli.view import runs_config_option


@click.command()
@click.argument("trace", nargs=-1, required=True, metavar="TRACE")
@runs_config_option
@click.option("--run", help="A run id or a JSON report. The default is the newest run that has the trace.")
def command(trace: tuple[str, ...], config_path: Path | None, run: str | None) -> None:
    """Show one trace's outputs, tool calls and grades. This prints trace content.

    TRACE is a trace id, or its start. For one turn or step, give its name as a report does: abc turn 2.
    """
    from whatifd.report.view import describe_trace

    show(describe_trace(config_path, run, " ".join(trace)))
