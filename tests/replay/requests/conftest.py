import asyncio
import json

import pytest

from tests.standins.provider import Provider
from tests.traces.helpers import configured, read
from whatifd.experiment.session import Session
from whatifd.replay.cases import cases_of
from whatifd.replay.variant import Edits, Original, Variant


class Bench:
    """Replays traces with the builtin runner, against a stand-in for the three APIs."""

    def __init__(self, provider, folder):
        self.provider, self.folder, self.replays = provider, folder, []

    def read(self, *records):
        path = self.folder / "records.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        return read(path)

    def cases(self, *records, fork="step"):
        return [case for trace in self.read(*records) for case in cases_of(trace, turns="all", fork=fork)]

    def send(self, cases, *, original=None, **edits):
        """The requests that the server got."""
        variant = Variant("arm", edits=Edits(**edits), original=original or Original())

        async def replay():
            async with Session(configured({"path": "unread.jsonl"})) as session:
                (admitted,) = session.admit([variant])
                return [await session.runner(admitted).replay(case) for case in cases]

        self.provider.requests.clear()
        self.replays = asyncio.run(replay())
        assert not self.provider.refused
        return list(self.provider.requests)

    def bodies(self, cases, **edits):
        return [request.json for request in self.send(cases, **edits)]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Provider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield Bench(provider, tmp_path)
