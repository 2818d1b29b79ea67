"""The CPU that the relay adds to a model call: all that this process spends on it, the store included."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from tests.replay.harness import case, write
from whatifd.config import load_config
from whatifd.experiment.session import Session
from whatifd.replay.variant import Variant

AGENT = """
    import http.client, json, os, urllib.parse
    def run(trace, config, tool_cache):
        url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
        connection = http.client.HTTPConnection(url.netloc)
        for number in range({calls}):
            prompt = "Be of use. " * {words}
            turn = [dict(role=role, content="A word. " * 110) for role in ("user", "assistant")]
            messages = [dict(role="system", content=prompt), *turn * {turns}]
            messages.append(dict(role="user", content=str(number)))
            schema = dict(type="object", properties=dict.fromkeys("abcd", dict(type="string")))
            common = dict(description="It helps. " * 30, parameters=schema)
            tools = [dict(name=f"t{{n}}", **common) for n in range({tools})]
            offer = dict(tools=[dict(type="function", function=tool) for tool in tools]) if tools else dict()
            body = json.dumps(dict(model="gpt-4o-mini", messages=messages, stream={stream}, **offer))
            headers = dict(authorization="Bearer " + os.environ["OPENAI_API_KEY"])
            connection.request("POST", url.path + "/chat/completions", body, headers)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200
        return "done"
"""
SERVER = """
import json, sys
from tests.standins.provider import Provider
with Provider(lambda asked: "A word. " * 100) as provider:
    print(json.dumps(provider.env), flush=True)
    sys.stdin.read()
"""
CALLS, REPLAYS = 20, 50
REQUESTS = {
    "A 1 KB request": {"words": 93},
    "A 20 KB request": {"words": 1860},
    "A 20 KB request, streamed": {"words": 1860, "stream": True},
    "A 200 KB request": {"words": 18600},
    "200 KB in 200 messages and 40 tools": {"words": 93, "turns": 99, "tools": 40},
}


async def cpu_ms_a_call(folder):
    async with Session(load_config(folder / "config.json")) as session:
        runner = session.runner(Variant("candidate"))
        await runner.replay(case("warm up"))
        start = time.process_time()
        replays = await asyncio.gather(*(runner.replay(case(str(number))) for number in range(REPLAYS)))
        spent = time.process_time() - start
    assert not any(replay.fault for replay in replays)
    return 1000 * spent / (CALLS * REPLAYS)


def main():
    config = {"source": {"path": "none.jsonl"}, "target": {"runner": "python:agent:run", "concurrency": 8}}
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        environment = json.loads(server.stdout.readline())
        for name, shape in REQUESTS.items():
            with tempfile.TemporaryDirectory() as folder, patch.dict("os.environ", environment):
                agent = AGENT.format(calls=CALLS, **{"stream": False, "turns": 0, "tools": 0} | shape)
                write(Path(folder), {"agent.py": agent, "config.json": json.dumps(config)})
                milliseconds = asyncio.run(cpu_ms_a_call(Path(folder)))
            print(f"| {name} | {milliseconds:.2f} ms CPU a call |")


if __name__ == "__main__":
    main()
