"""`whatifd exec-check`."""

import shlex
from pathlib import Path

import click

from whatifd.cli.options import config_option
from whatifd.report.text import terminal


@click.command("exec-check", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, metavar="[COMMAND]...")
@config_option
@click.option("--input", "question", default="Hello, can you help me?", help="The user message to send.")
@click.option("--tool-result", "results", multiple=True, metavar="NAME=TEXT", help="What a tool returns.")
@click.pass_context
def command(
    ctx: click.Context, argv: tuple[str, ...], config_path: Path, question: str, results: tuple[str, ...]
) -> None:
    """Check an exec: runner against the protocol: COMMAND, or else the config's.

    It runs the agent twice on a made-up request. Exit 0 if every check passes, and 1 if not.
    """
    from whatifd.replay.runners.exec_check import check_exec_runner

    if not all("=" in result for result in results):
        raise click.BadParameter("write it as NAME=TEXT.", param_hint="--tool-result")
    runner = config_path if not argv else argv[0] if len(argv) == 1 else shlex.join(argv)
    by_name = dict(result.split("=", 1) for result in results)
    checks = check_exec_runner(runner, question=question, results=by_name)
    for check in checks:
        note = " ".join(check.note.split())
        click.echo(terminal(f"{'ok  ' if check.passed else 'FAIL'} {check.name}: {note}"))
    ctx.exit(0 if all(check.passed for check in checks) else 1)
