import pytest

from tests.replay.harness import case, outcomes, replay
from whatifd import replayable
from whatifd.config.target import ToolConfig
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.replay.recorded import Answer, RecordedTools
from whatifd.traces.messages import tool_definition

MOVE = tool_definition({"name": "move", "parameters": {"properties": {"source": {}, "to": {}}}})
ORDER = ("get_order", {"order_id": 7}, '{"status": "shipped"}')
WRAPPED = """
    import asyncio, pathlib, multiprocessing, threading, pydantic, whatifd
    from concurrent.futures import ThreadPoolExecutor

    @whatifd.replayable
    def get_order(order_id, verbose=False):
        pathlib.Path("ran").touch()
        return {"status": "live"}

    class Order(pydantic.BaseModel):
        status: str

    class Shop:
        @whatifd.replayable(name="get_order")
        async def fetch(self, lock, order_id) -> Order: pathlib.Path("ran").touch()

        @whatifd.replayable(name="get_order")
        def text(self, **query) -> str: pathlib.Path("ran").touch()

    def swallow(function, *args):
        try:
            return function(*args)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def run(trace, config, tools):
        return str(eval(trace.user_message))
"""


def serving(*calls, definitions=(), **settings):
    tools = {name: ToolConfig(**values) for name, values in settings.items()}
    return RecordedTools([ToolSpan(*call) for call in calls], tools, list(definitions))


@pytest.mark.parametrize(
    ("recorded", "asked", "same"),
    [
        ({"a": 1, "b": [2.0]}, {"b": (2,), "a": 1.0}, True),
        ('{"a": "{\\"x\\": 1, \\"y\\": 2}"}', {"a": {"y": 2, "x": 1}}, True),
        ({}, None, True),
        ({"args": [7], "kwargs": {"b": 2}}, {"b": 2, "a": 7}, True),
        ({"a": 7}, {"args": [7], "kwargs": {}}, True),
        ({"args": [7], "kwargs": {}}, {"a": 8}, False),
        ({"args": [7], "kwargs": {}}, {"a": 7, "b": 1}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": 1}, {"a": "1"}, False),
        ({"a": 1}, {"b": 1}, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": 2**60}, {"a": 2**60 + 1}, False),
    ],
)
def test_which_arguments_match(recorded, asked, same):
    assert serving(("t", recorded, "result")).serve("t", asked).how == ("recorded" if same else "missed")


def test_positional_arguments_are_named_by_the_definition():
    tools = serving(("move", {"args": ["A", "B"], "kwargs": {}}, "ok"), definitions=[MOVE])
    assert tools.serve("move", {"to": "B", "source": "A"}).text == "ok"
    assert tools.serve("move", {"to": "A", "source": "B"}).how == "missed"


def test_repeated_calls_follow_the_recording_and_then_keep_its_last_result():
    tools = serving(("t", {}, "busy", None, True), ("u", {}, "other"), ("t", {}, "done"))
    expected = [Answer("recorded", "busy", True), Answer("recorded", "done"), Answer("repeated", "done")]
    assert [tools.serve("t", {}) for _ in range(3)] == expected


def test_settings_by_tool():
    tools = serving(
        ("think", {"note": "a", "id": 1}, "ok"),
        ("cut", {}, None),
        think={"ignore_args": "note"},
        send={"result": {"sent": True}},
        search={"on_miss": "simulate"},
    )
    assert tools.serve("think", {"note": "b", "id": 1}).text == "ok"
    assert tools.serve("send", {}).text == '{"sent": true}'
    for name in ("think", "search", "cut"):
        assert tools.serve(name, {"note": "a"} if name == "think" else {}).text is None
    assert tools.tool_use == {
        "think": {"recorded": 1, "missed": 1},
        "send": {"fixed": 1},
        "search": {"simulated": 1},
        "cut": {"missed": 1},
    }


def test_replayable_leaves_a_function_alone_in_production():
    assert replayable(serving) is serving
    assert replayable(name="other")(serving) is serving


def test_a_wrapped_tool_is_served_and_never_runs(agent):
    folder = agent(WRAPPED)
    shipped = "{'status': 'shipped'}"
    expected = {
        "tools.lookup('get_order', {'order_id': 7})": shipped,
        "get_order(7)": shipped,
        "get_order(verbose=False, order_id=7.0)": shipped,
        "ThreadPoolExecutor().submit(get_order, 7).result()": shipped,
        "asyncio.run(Shop().fetch(threading.Lock(), 7)).status": "shipped",
        "Shop().text(order_id=7)": ORDER[2],
        "swallow(get_order, 9)": "RecordedToolError: no such order",
        "get_order(7, verbose=True)": "tool_cache_miss",
        "swallow(get_order, 8)": "tool_cache_miss",
    }
    calls = [ORDER, ("get_order", {"args": [9], "kwargs": {}}, "no such order", True)]
    replays = replay(folder, *(case(code, calls) for code in expected))
    assert dict(zip(expected, outcomes(replays), strict=True)) == expected
    assert replays[1].output.tool_spans == [ToolSpan(*ORDER)]
    assert (replays[-1].fault.kind, replays[-1].fault.summary) == ("unknown", "get_order")
    assert replays[-1].tool_use == {"get_order": {"missed": 1}}
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_wrapped_tool_fails_closed_in_another_process(agent, method):
    folder = agent(WRAPPED)
    start = f"(p := multiprocessing.get_context({method!r}).Process(target=get_order, args=[7])).start()"
    with pytest.raises(RunStoppedError, match="get_order was called where there is no recording"):
        replay(folder, case(f"{start}, p.join()", [ORDER]))
    assert not (folder / "ran").exists()


def test_a_live_tool_runs_only_on_a_miss(agent):
    cases = case("get_order(7)", [ORDER]), case("get_order(8)", [ORDER])
    hit, miss = replay(agent(WRAPPED), *cases, target={"tools": {"get_order": {"on_miss": "live"}}})
    assert outcomes([hit, miss]) == ["{'status': 'shipped'}", "{'status': 'live'}"]
    assert miss.tool_use == {"get_order": {"live": 1}}
    assert miss.output.tool_spans[0].output == '{"status": "live"}'


def test_a_simulated_result_and_its_failures(agent):
    async def simulate(case, name, args, earlier):
        if args["order_id"] == 0:
            raise RunStoppedError("budget", "Over budget.", "Raise it.")
        return f"{name} {1 // (args['order_id'] - 2)}"

    options = {"simulate": simulate, "target": {"tools": {"get_order": {"on_miss": "simulate"}}}}
    good, bad = replay(agent(WRAPPED), "get_order(3)", "get_order(2)", **options)
    assert good.output.text == "get_order 1"
    assert (bad.fault.kind, bad.fault.code) == ("unknown", "tool_simulation_failed")
    with pytest.raises(RunStoppedError, match="Over budget"):
        replay(agent(WRAPPED), "get_order(0)", **options)
