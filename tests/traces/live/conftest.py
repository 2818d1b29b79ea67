import time
from contextlib import ExitStack

import pytest


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def start(monkeypatch):
    """Starts a stand-in, and points the environment at it."""
    with ExitStack() as stack:

        def started(server):
            for name, value in stack.enter_context(server).env.items():
                monkeypatch.setenv(name, value)
            return server

        yield started
