"""`whatifd manifest`."""

import json
from pathlib import Path

import click

from whatifd.cli.options import DEFAULT_CONFIG, FILE
from whatifd.impact.config import impact_config
from whatifd.impact.run import checked_manifest, open_manifests
from whatifd.report.text import terminal


@click.command()
@click.argument("manifest", required=False)
@click.option("--config", "-c", "config_path", type=FILE, help="The config. Not needed with MANIFEST.")
@click.option("--candidate", metavar="MANIFEST", help="The same as MANIFEST.")
@click.option("--name", help="The agent's name, for --record.")
@click.option(
    "--record", is_flag=True, help="Keep it as the deployed manifest, for whatifd impact to compare with."
)
def command(
    manifest: str | None, config_path: Path | None, candidate: str | None, name: str | None, record: bool
) -> None:
    """Print the agent's manifest and its hashes, as JSON that can serve as a baseline.

    MANIFEST is a YAML or JSON file, or a python:module:factory. By default, the config's.
    """
    candidate = manifest or candidate
    if not (candidate or config_path or DEFAULT_CONFIG.exists()):
        raise click.UsageError("Name a manifest file or a python:module:factory, or pass --config.")
    # No trace is read, but a config needs a source.
    traces = (".",) if candidate and not config_path else ()
    config = impact_config(config_path, traces=traces, candidate=candidate, name=name)
    manifests = open_manifests(config)
    text = json.dumps(checked_manifest(manifests), indent=2, sort_keys=True, ensure_ascii=False)
    click.echo(text)
    if record:
        path = manifests.record(deployed=True)
        said = (
            f"Recorded as the baseline of {config.experiment!r}, with the id "
            f"{manifests.candidate.hash}, in {path}"
        )
        click.echo(terminal(said), err=True)
