"""Working out where and how a runner's processes start."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.target import find_python
from whatifd.errors import ConfigError
from whatifd.replay.code import Code
from whatifd.replay.relay.endpoints import endpoints_of
from whatifd.replay.relay.sources import lookup_lines
from whatifd.replay.runners.workers import RunnerAbsentError
from whatifd.replay.workers.plan import SWITCHES, Launch
from whatifd.replay.workers.startup.sitecustomize import BaseCode


def plan_launch(config: Config, code: Code, *, allowed_urls: list[str], log: Path) -> Launch:
    """The launch of the config's runner, for that copy of the code."""
    checkout = code.checkout
    if os.name != "posix":
        raise ConfigError(
            "target.runner: running your agent needs Linux or macOS. On Windows, run whatifd in WSL, "
            "or use target.runner: builtin."
        )
    argv = _argv(config.target.runner) if config.target.is_program else []
    python = _interpreter(config, code)
    path = {"PATH": f"{Path(python).parent}{os.pathsep}{os.getenv('PATH', '')}"} if python else {}
    tree = checkout or git.repo_root(config.folder) or "/"
    cwd = _exec_folder(argv, config.folders) if argv else Path.cwd()
    if python and argv and re.fullmatch(r"python[\d.]*", argv[0]):
        argv[0] = python
    launch = Launch(
        runner=config.target.runner,
        argv=argv,
        cwd=str(cwd),
        folders=[str(folder.resolve()) for folder in config.folders],
        env=SWITCHES | path,
        allowed=[*allowed_urls, *config.target.allow_hosts],
        log=str(log.absolute()),
        fork=sys.platform == "linux" and os.environ.get("WHATIFD_WORKERS") != "fresh",
        python=python,
        tree=os.path.realpath(tree),
    )
    if argv and not _program(launch):
        raise ConfigError(
            f"target.runner: there is no program {argv[0].partition('=')[0]!r} on the PATH or in "
            f"{launch.cwd}, or it is not executable. Check the name, or put its interpreter first, as in "
            f"{config.target.kind}:node agent.mjs."
        )
    own = _at_base(launch, config.folder, checkout) if checkout else launch
    lines = _lookup_lines(own)
    return replace(
        own,
        endpoints=endpoints_of(_places(own), _places(launch), launch.runner.partition(":")[2]),
        # The base commit may run a tool for which a lookup has since been added, so then it is handed none.
        looks_up=bool(lines) and (own is launch or lines >= _lookup_lines(launch)),
        lookups=digest(sorted(line.hex() for line in lines)) if lines else "",
    )


def _places(launch: Launch) -> list[Path]:
    scripts = [Path(launch.cwd, word) for word in launch.argv[1:]]
    folders = [
        *(script.parent for script in scripts if _is_file(script)),
        *map(Path, [launch.cwd, *launch.folders]),
    ]
    return list(dict.fromkeys(folders))


def _lookup_lines(launch: Launch) -> set[bytes]:
    named = filter(_is_file, (Path(launch.cwd, word) for word in launch.argv))
    return lookup_lines(_places(launch), named) if launch.is_exec else set()


def _interpreter(config: Config, code: Code) -> str | None:
    """The variant's own Python, if the config names one. Links are kept, since they make the environment."""
    key, name = ("control.python", code.python) if code.python else ("target.python", config.target.python)
    if not name:
        return None
    python = find_python(name, config.folders)
    if not python:
        raise ConfigError(f"{key}: there is no program {name!r}. Name one such as .venv/bin/python.")
    try:
        command = [python, "-I", "-S", "-c", "import sys; print(sys.version_info >= (3, 11))"]
        answer = subprocess.run(command, capture_output=True, timeout=60, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        answer = b""
    if answer.strip() != b"True":
        raise ConfigError(f"{key}: {python} did not start as Python 3.11 or later. Name another.")
    return python


def _argv(runner: str) -> list[str]:
    try:
        return shlex.split(runner.partition(":")[2])
    except ValueError:
        raise ConfigError("target.runner: the command has a quote that is not closed. Close it.") from None


def _exec_folder(argv: list[str], folders: list[Path]) -> Path:
    """The first folder that holds a file which the command names."""
    names = [word for word in argv if not Path(word).is_absolute()]
    holding = (folder for folder in folders if any(_is_file(folder / name) for name in names))
    return next(holding, folders[0]).resolve()


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a word too long to be a name.


def _program(launch: Launch) -> str | None:
    name = launch.argv[0]
    return shutil.which(str(Path(launch.cwd, name)) if os.sep in name else name, path=launch.env.get("PATH"))


def _at_base(launch: Launch, folder: Path, checkout: Path) -> Launch:
    """The same launch, with every path into the working tree turned to the checkout."""
    base = BaseCode(str(git.repo_root(folder) or folder.resolve()), str(checkout.resolve()))
    return replace(
        launch,
        argv=_argv_at_base(launch, base) if launch.argv else [],
        cwd=base.moved(launch.cwd),
        folders=[base.moved(folder) for folder in launch.folders],
        env=base.environment() | launch.env,
        at_base=True,
    )


def _argv_at_base(launch: Launch, base: BaseCode) -> list[str]:
    program, *words = launch.argv
    real = os.path.realpath(_program(launch) or program)
    words = [real if base.moved(real) != real else _program(launch) or program, *words]
    for word in words:
        path = Path(launch.cwd, word)
        if _is_file(path) and not _is_file(Path(base.moved(str(path)))):
            raise RunnerAbsentError(
                f"target.runner: the base commit has no {word}. If it is built, make the command build "
                "it; if it is new, use another control.mode until it is merged."
            )

    def moved(word: str) -> str:
        option, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
        return option + equals + base.moved(value) if Path(value).is_absolute() else word

    return [moved(word) for word in words]
