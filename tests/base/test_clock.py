import asyncio
import time

import pytest

from whatifd.base.clock import time_limit


def test_time_stands_still_until_every_pause_has_ended():
    async def work():
        async with time_limit(0.1) as clock:
            clock.pause()
            clock.pause()
            clock.resume()
            await asyncio.sleep(0.3)
            return clock.used_s

    assert asyncio.run(work()) == 0


def test_a_stall_of_the_loop_counts_as_one_tick():
    async def work():
        async with time_limit(0.2) as clock:
            asyncio.get_running_loop().call_soon(time.sleep, 0.4)
            await asyncio.sleep(0.03)
            return clock.used_s

    assert asyncio.run(work()) == pytest.approx(0.02)


def test_time_that_is_added_counts():
    async def work():
        async with time_limit(100) as clock:
            clock.pause()
            clock.resume(add_s=100)
            await asyncio.sleep(50)

    with pytest.raises(TimeoutError):
        asyncio.run(work())
