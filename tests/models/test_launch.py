"""A command starts the model clients before it knows whether it needs them."""

import pytest

from whatifd.models import launch


@pytest.fixture
def started(monkeypatch):
    """The clients that were started, and those that were ended."""
    made, ended = [], []

    class Clients(launch.Clients):
        def __init__(self):
            super().__init__()
            made.append(self)

        def end(self):
            super().end()
            ended.append(self)

    monkeypatch.setattr(launch, "Clients", Clients)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    yield made, ended
    launch.end_spare()


def test_a_run_takes_the_spare_and_an_unchanged_rerun_ends_it(experiment, anthropic, started):
    made, ended = started
    experiment.set()
    for runs in (1, 2):
        launch.start_spare()
        assert experiment.run().verdict_state == "ship"
        assert len(made) == len(ended) == runs


def test_a_key_that_is_set_later_reaches_the_judge(experiment, anthropic, started, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "an earlier key")
    launch.start_spare()
    monkeypatch.setenv("ANTHROPIC_API_KEY", anthropic.env["ANTHROPIC_API_KEY"])
    assert experiment.run().verdict_state == "ship"
    assert len(started[0]) == 2
