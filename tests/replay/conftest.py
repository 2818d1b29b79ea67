import pytest

from tests.replay.harness import write


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """Writes agent.py in the working directory, and gives that folder."""
    monkeypatch.chdir(tmp_path)

    def save(source):
        write(tmp_path, {"agent.py": source})
        return tmp_path

    return save
