"""`whatifd view`."""

from pathlib import Path

import click

from whatifd.cli.options import FILE

runs_config_option = click.option(
    "--config", "-c", "config_path", type=FILE, help="Look only at this config's runs."
)


@click.command()
@click.argument("run", required=False)
@runs_config_option
@click.option(
    "--open/--no-open", "launch", default=True, help="Open a browser, or only print the page's path."
)
def command(run: str | None, config_path: Path | None, launch: bool) -> None:
    """Open a run's full report in the browser.

    RUN is the id of a run, a comparison or an impact check, its start or end, or a JSON report.
    The default is the newest.
    """
    import webbrowser

    from whatifd.compare.view import comparison_page
    from whatifd.impact.view import write_impact_page
    from whatifd.report.view import write_page
    from whatifd.result import Report

    found = comparison_page(config_path, run) or write_impact_page(config_path, run)
    page = (found or write_page(config_path, run, Report)).resolve()
    click.echo(page)
    if launch and not webbrowser.open(page.as_uri()):
        click.echo("No browser was found. Open that file in one.", err=True)
