import pytest

from tests.browsers import browser, tab, visit  # noqa: F401
from whatifd.cli import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in `tmp_path`. Gives the exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        code = run(list(map(str, arguments)))
        return code, "".join(capsys.readouterr())

    return call
