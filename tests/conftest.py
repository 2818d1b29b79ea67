import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sysconfig.get_path("scripts")) / "whatifd")
_OUTSIDE = (
    "ANTHROPIC_",
    "OPENAI_",
    "LANGFUSE_",
    "LANGSMITH_",
    "PHOENIX_",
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


@pytest.fixture(scope="session")
def shared_data():
    """Public data that lies beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def whatifd(tmp_path):
    """Run the installed command, in `tmp_path` unless told."""

    def run(*arguments, cwd=tmp_path, env=None):
        return subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )

    return run
