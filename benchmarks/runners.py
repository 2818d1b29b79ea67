"""Both arms of a runner on their own: no source, no judge and no report."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.timing import Timing, row
from tests.replay.harness import case, replay_on, runner_in, write
from tests.standins.anthropic import Anthropic

SDK_AGENT = """
    import anthropic
    client = anthropic.Anthropic(base_url="{url}", api_key="{key}")
    def run(trace, config, tools):
        messages = [dict(role="user", content=trace.user_message)]
        return client.messages.create(model="m", max_tokens=99, messages=messages).content[0].text
"""
TOOL_AGENT = "def run(trace, config, tools): return str(tools.lookup('get', dict(id=1)))"


async def measure(folder, traces, url):
    """The workers' CPU time plus this thread's, and the workers' memory with shared pages counted once."""
    runners = [runner_in(folder, allowed_urls=[url]) for _ in range(2)]
    asked = case("hi", [("get", {"id": 1}, "result")])
    start, cpu = time.perf_counter(), time.thread_time()
    replays = await asyncio.gather(*(replay_on(r, asked) for r in runners for _ in range(traces)))
    seconds, cpu = time.perf_counter() - start, time.thread_time() - cpu
    processes = psutil.Process().children(recursive=True)
    cpu += sum(sum(process.cpu_times()[:2]) for process in processes)
    memory = sum(
        getattr(p.memory_full_info(), "pss" if sys.platform == "linux" else "uss") for p in processes
    )
    await asyncio.gather(*(runner.close() for runner in runners))
    assert not any(replay.fault for replay in replays)
    return Timing(seconds, cpu, memory / 2**20)


def main():
    for work, agent, traces, latency_s in [
        ("Anthropic SDK, 40 traces, 0.5 s a call", SDK_AGENT, 40, 0.5),
        ("Anthropic SDK, 1,000 traces, no latency", SDK_AGENT, 1000, 0),
        ("One tool lookup, 1,000 traces", TOOL_AGENT, 1000, 0),
    ]:
        with Anthropic(latency_s=latency_s) as api, tempfile.TemporaryDirectory() as folder:
            write(Path(folder), {"agent.py": agent.format(url=api.url, key=api.env["ANTHROPIC_API_KEY"])})
            row(work, asyncio.run(measure(Path(folder), traces, api.url)))


if __name__ == "__main__":
    main()
