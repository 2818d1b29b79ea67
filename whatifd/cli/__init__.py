"""The `whatifd` command. Each subcommand's module is imported only when it runs."""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from whatifd import __version__
from whatifd.cli.process import stop_on_signals, take_streams
from whatifd.errors import WhatifdError
from whatifd.models.launch import end_spare, start_spare

# Each is the `command` of the module of that name.
COMMANDS = {
    "init": "Write a starting config from your traces.",
    "demo": "Run a small offline example.",
    "fork": "Replay traces with and without a change, and give a verdict.",
    "explain": "Find the edit that did the harm, and what can ship without it.",
    "compare": "Find the cheapest model and prompt that is no worse.",
    "impact": "List the traces that a change will break, with no model call.",
    "manifest": "Print the agent's manifest.",
    "traces": "Show what a trace source holds.",
    "view": "Open a run's full report in the browser.",
    "show": "Show one trace's outputs, tool calls and grades.",
    "cases": "Keep cases in a file, to replay them against every change.",
    "review": "Label a run's pairs blind, and correct the judge.",
    "runs": "List earlier runs, with their trend.",
    "baseline": "Pin, unpin or show the baseline run.",
    "diff": "Compare two runs or score tables, and give a verdict.",
    "judge-check": "Measure how far the judge can be trusted.",
    "exec-check": "Check an exec: runner against the protocol.",
    "comment": "Post a report on the pull request.",
    "cache": "Inspect and maintain stored results.",
    "schema": "Print the JSON Schema of the config or of a report.",
}
_JUDGING = {"fork", "compare", "explain", "judge-check"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"whatifd.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="whatifd")
def cli() -> None:
    """Did the agent get better? Exit 0 is Ship, 1 is Don't Ship, 2 is Inconclusive or a failure to run."""


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code. Only `ctx.exit(code)` gives 1; any exception gives 2."""
    try:
        code = cli.main(arguments, prog_name="whatifd", standalone_mode=False)
        return code if isinstance(code, int) else 0
    except click.ClickException as error:
        error.show()
    except WhatifdError as error:
        _complain(str(error))
    except (click.Abort, KeyboardInterrupt):
        _complain("Interrupted.")
    except MemoryError:
        _complain("There is not enough memory. Give whatifd more, or give it fewer or smaller traces.")
    except BaseException as error:
        from whatifd.base.usercode import describe

        if os.environ.get("WHATIFD_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _complain(
            f"Unexpected {describe(error)}. Set WHATIFD_DEBUG=1 for the traceback, which may hold trace "
            "content, and please report it."
        )
    return 2


def _complain(message: str) -> None:
    from whatifd.report.text import terminal

    for line in message.split("\n"):
        click.echo(terminal(f"error: {line}"), err=True)


def main() -> NoReturn:
    """The installed command."""
    code = 2
    try:
        take_streams()
        stop_on_signals()
        gc.set_threshold(20_000)  # Imports and results are many objects, which hold few cycles.
        if _JUDGING.intersection(sys.argv[1:2]):
            start_spare()
        code = run()
        end_spare()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A scorer's stray thread or exit hook must not hold the process or change its code.
        os._exit(code)
