import asyncio
from contextlib import suppress

import pytest

from whatifd.base.usage import Usage
from whatifd.errors import RunStoppedError
from whatifd.models.budget import Budget


def waves(budget, cost_of, *, replays=32):
    """How many replays are in flight in each round, if all take equally long. A crash is `False`."""

    async def run():
        flying, sizes = [], []

        async def replay(arm, number):
            with suppress(RunStoppedError):
                async with budget.admit_replay(arm):
                    flying.append(ended := asyncio.Event())
                    await ended.wait()
                    usd = cost_of(arm, number)
                    usage = Usage(model_calls=1, cost_usd=usd) if usd else None
                    budget.charge_replay(arm, usage, finished=usd is not False)

        work = asyncio.gather(*(replay(arm, n) for n in range(replays) for arm in ("control", "candidate")))
        while not work.done():
            await asyncio.sleep(0.005)
            sizes += [len(flying)] if flying else []
            while flying:
                flying.pop().set()
        return sizes

    return asyncio.run(run())


def test_without_a_limit_nothing_waits():
    assert waves(Budget(), lambda arm, number: 1) == [64]


def test_a_runner_that_reports_nothing_is_held_back_only_briefly():
    assert waves(Budget(max_usd=1, max_model_calls=0), lambda arm, number: None)[:3] == [1, 6, 30]


@pytest.mark.parametrize(
    "cost_of",
    [
        lambda arm, number: 1,
        lambda arm, number: 3 if arm == "candidate" else 0.01,
        lambda arm, number: number > 2 and 1,
    ],
    ids=["even", "a dear candidate", "the first ones crash"],
)
def test_replays_stay_within_the_budget(cost_of):
    waves(budget := Budget(max_usd=10), cost_of)
    assert 7 <= budget.spent.cost_usd <= 10
