"""Hosted models are called from processes of their own."""

import subprocess
import threading
from contextlib import suppress
from importlib import import_module

import psutil

from tests.conftest import COMMAND
from tests.standins.anthropic import strict_judge

MODEL_PROCESSES = {"whatifd.models.server", "tests.warm.fork_server"}


def callers(anthropic):
    """Fills with the processes that are connected to the stand-in, but for the command, which replays."""
    commands, port = set(), int(anthropic.url.rpartition(":")[2])
    one_at_a_time = threading.Lock()

    def note_callers():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(link.raddr and link.raddr.port == port for link in process.net_connections()):
                    commands.update(set(process.cmdline()) & MODEL_PROCESSES)

    def judge(body):
        with one_at_a_time:
            if len(anthropic.judge_calls) >= 5 and not commands:
                note_callers()
        return strict_judge(body)

    anthropic.judge = judge
    return commands


def test_the_installed_command_starts_its_own(experiment, anthropic):
    commands = callers(anthropic)
    experiment.set()
    done = subprocess.run([COMMAND, "fork"], capture_output=True, text=True, check=False)
    assert (done.returncode, commands) == (0, {"whatifd.models.server"}), done.stderr


def test_a_program_that_has_loaded_inspect_uses_them_too(experiment, anthropic):
    import_module("inspect_ai.model")
    commands = callers(anthropic)
    assert (experiment.run().verdict_state, commands) == ("ship", {"tests.warm.fork_server"})


def test_the_command_of_other_tests_has_them_forked(experiment, anthropic, whatifd):
    commands = callers(anthropic)
    experiment.set()
    assert (whatifd("fork").returncode, commands) == (0, {"tests.warm.fork_server"})
