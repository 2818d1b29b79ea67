"""The variants of a run share `target.concurrency`, so one's idle workers make room for another's."""

import asyncio
import time

import pytest

from tests.replay.harness import case, eventually, is_gone, outcomes, replay_on, runner_in, write

# A replay ends only once three with its question are running.
AGENT = """
    import os, pathlib, time
    def run(trace, config, tools):
        folder = pathlib.Path(__file__).parent
        (folder / f"{trace.user_message}-{os.getpid()}").touch()
        while len(list(folder.glob(f"{trace.user_message}-*"))) < 3:
            time.sleep(0.01)
        return str(os.getpid())
"""


@pytest.mark.parametrize(("concurrency", "kept"), [(3, 1), (6, 3)])
def test_idle_workers_end_only_when_the_limit_is_reached(tmp_path, concurrency, kept):
    write(tmp_path, {"agent.py": AGENT})

    async def three(runner, question):
        return set(outcomes(await asyncio.gather(*(replay_on(runner, case(question)) for _ in range(3)))))

    async def run():
        peers, target = set(), {"concurrency": concurrency}
        one, other = (runner_in(tmp_path, target=target, peers=peers) for _ in range(2))
        try:
            began = time.monotonic()
            first = await three(one, "a")
            await asyncio.sleep(time.monotonic() - began)  # Longer than any of them took to start.
            assert not first & await three(other, "b")
            assert eventually(lambda: sum(map(is_gone, first)) >= 3 - kept)
            assert len(first & await three(one, "c")) == kept
        finally:
            await asyncio.gather(one.close(), other.close())

    asyncio.run(run())
