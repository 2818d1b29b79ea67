import gc
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from tests.project import Experiment
from tests.slow import SLOW
from tests.standins.anthropic import Anthropic
from tests.warm import redirect, start_fork_server
from whatifd.cli import run

ROOT = Path(__file__).parent.parent
# WHATIFD_COMMAND points the end-to-end tests at another installation, such as an earlier release.
COMMAND = os.environ.get("WHATIFD_COMMAND") or str(Path(sysconfig.get_path("scripts")) / "whatifd")
_OUTSIDE = (
    "ANTHROPIC_",
    "OPENAI_",
    "LANGFUSE_",
    "LANGSMITH_",
    "PHOENIX_",
    "MLFLOW_",
    "DD_",
    "BRAINTRUST_",
    "GITHUB_",
    "GITLAB_",
    "CI_",
    "CIRCLE",
)


@pytest.fixture(autouse=True)
def _no_real_services(monkeypatch):
    """No test sees the developer's keys, hosts or CI."""
    for name in list(os.environ):
        if name == "CI" or name.startswith(_OUTSIDE):
            monkeypatch.delenv(name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.relative_to(ROOT / "tests").as_posix() in SLOW:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks all that the test modules imported.


def _read_at_start(env):
    """The variables that an interpreter reads only as it starts."""
    return {name: value for name, value in env.items() if re.match("PYTHON|LC_|LANG$", name)}


@pytest.fixture(scope="session", autouse=True)
def warm_command():
    """Gives the command line for an environment. The command and model processes come from fork servers."""
    if os.name != "posix":
        yield lambda env: [COMMAND]
        return
    models, model_server = start_fork_server()
    commands, command_server = start_fork_server("command_server", models)
    usual = _read_at_start(os.environ)

    def command_line(env):
        if os.environ.get("WHATIFD_COMMAND"):
            return [COMMAND]
        if _read_at_start(env) != usual:
            return [sys.executable, "-P", redirect.__file__, models, COMMAND]
        return [*redirect.CLIENT, commands, "command", COMMAND]

    with model_server, command_server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "Popen", redirect.redirected_popen(models))
        yield command_line


@pytest.fixture(scope="session")
def shared_data():
    """Public data that lies beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def whatifd(tmp_path, warm_command):
    """Run the installed command, in `tmp_path` unless told."""

    def run(*arguments, cwd=tmp_path, env=None):
        env = {**os.environ, **(env or {})}
        return subprocess.run(
            [*warm_command(env), *map(str, arguments)],
            cwd=cwd,
            env=env,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Like the `whatifd` fixture, but in this process, which saves a start for each command."""

    def call(*arguments, env=None):
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            code = run([str(argument) for argument in arguments])
        return CompletedProcess(arguments, code, *capsys.readouterr())

    return call


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    """A project in `tmp_path`. Modules that it imports into this process are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield Experiment(tmp_path)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def anthropic(monkeypatch):
    """The Anthropic stand-in, with the environment pointed at it."""
    with Anthropic() as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("whatifd.models.throttle.FIRST_WAIT_S", 0.002)
