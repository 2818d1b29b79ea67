"""`whatifd init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from whatifd.cli.options import DEFAULT_CONFIG, config_option, field_mapping, fields_option
from whatifd.init.additions import plan_additions
from whatifd.init.files import write_new
from whatifd.init.live import live_source
from whatifd.init.plan import plan_starter
from whatifd.report.text import terminal


@click.command("init")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@config_option
@fields_option
@click.option(
    "--from",
    "service",
    type=click.Choice(["langfuse", "mlflow", "datadog", "braintrust"]),
    help="The service that has the traces, where the environment has the keys of several.",
)
@click.option("--project", metavar="NAME", help="As source.project.")
@click.option(
    "--agent",
    metavar="RUNNER",
    help="Test your agent as it is: command:<argv> for a program that reads the message on stdin, or "
    "python:module:function for a function of the message.",
)
@click.option("--runner", is_flag=True, help="Also write a Python runner, for an agent that needs more.")
@click.option("--workflow", is_flag=True, help="Also write a GitHub Actions workflow.")
def command(
    paths: tuple[str, ...],
    config_path: Path,
    fields: tuple[str, ...],
    service: str | None,
    project: str | None,
    agent: str | None,
    runner: bool,
    workflow: bool,
) -> None:
    """Write a config for the traces in PATH, or else for the tracing service in the environment.

    Overwrites nothing, and calls no model. Where the config exists, --agent, --runner and --workflow write
    what is new, and print the lines to put in it.
    """
    if paths and (service or project):
        raise click.UsageError("--from and --project are for a service. Leave them out, or leave out PATH.")
    if agent and runner:
        raise click.UsageError("--agent needs no runner, and --runner writes one. Keep one.")
    if agent is not None and not agent.startswith(("command:", "python:", "exec:")):
        raise click.UsageError(
            '--agent takes a program, as in "command:node agent.js", or a function, as in python:app:answer.'
        )
    if config_path.exists() and (agent or runner or workflow):
        starter = plan_additions(config_path, agent=agent, with_runner=runner, with_workflow=workflow)
    else:
        source: dict[str, Any] = (
            {"adapter": "file", "path": list(paths)} if paths else live_source(service, project)
        )
        source |= {"fields": field_mapping(fields)} if fields else {}
        starter = plan_starter(source, config_path, agent=agent, with_runner=runner, with_workflow=workflow)
    write_new(starter.files)
    flag = "" if config_path == DEFAULT_CONFIG else f" -c {shlex.quote(str(config_path))}"
    lines = [
        *(f"Wrote {path}" for path in starter.files),
        *(f"Note: {note}" for note in starter.notes),
        *(["", *starter.config_lines] if starter.config_lines else ()),
        "",
        f"{starter.first_step}. Then:",
    ]
    steps = {
        f"fork{flag} --dry-run": "what it would cost",
        f"fork{flag}": "the verdict",
        f"view{flag}": "the evidence",
    }
    width = max(map(len, steps))
    click.echo(
        "\n".join([*map(terminal, lines), *(f"  whatifd {s:{width}}  # {why}" for s, why in steps.items())])
    )
