from subprocess import CompletedProcess

import pytest

from whatifd.cli import run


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
