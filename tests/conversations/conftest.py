import pytest

from tests.conversations.shop import PROMPT, Cast, recording
from tests.standins.provider import Provider


@pytest.fixture
def cast(experiment, monkeypatch):
    """20 conversations, a check that the order is cancelled, and a new prompt that only rewords."""
    experiment.traces(map(recording, range(20)))
    experiment.set(
        target={"fork": "conversation"},
        selection={"probes": False},
        change={"system_prompt": f"{PROMPT} SMILE"},
        scorer={"metrics": [{"name": "done", "check": {"contains": "It is cancelled"}}]},
        reporting={"profile": "review"},
    )
    with Provider(cast := Cast()) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        cast.provider = provider
        yield cast
    assert provider.refused == []


@pytest.fixture
def play_user(experiment):
    """Has a function play the user, which is quicker than a model. Takes its body."""

    def write(body="return shop.customer(recording, conversation)"):
        header = "from tests.conversations import shop\n\ndef user(recording, conversation):\n"
        experiment.write("customer.py", f"{header}    {body}\n")
        experiment.set(target={"user_model": "python:customer:user"})

    return write
