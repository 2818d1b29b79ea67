import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.replay.harness import case, log_of, outcomes, replay, write
from whatifd import ConfigError
from whatifd.base.hashing import digest
from whatifd.replay.runners.frames import Frame, FrameError, parse_frame

RUNNER = f"exec:{sys.executable} -S 'my child.py'"
CHILD = """
    import json, os, subprocess, sys, time

    def send(kind, **fields):
        print(json.dumps({"v": 1, "type": kind, **fields}), flush=True)

    def lookup(name):
        send("tool_lookup", request_id=id, lookup_id="l1", tool_name=name, args={"id": 1})
        return json.dumps(json.loads(input()))

    def fail(**fields):
        send("replay_error", request_id=id, message="jane@example.com", **fields)

    send("hello", protocol="whatifd-exec/1", runner_name="child", runner_version="1", capabilities=[])
    assert json.loads(input())["tool_cache_policy"] == "use-original"
    while (frame := json.loads(input()))["type"] != "shutdown":
        id, code = frame["request_id"], frame["trace_input"]["user_message"]
        send("replay_response", request_id=id, output={"text": str(eval(code)), "tool_spans": []})
        if "last" in code:
            time.sleep(0.1)
            sys.exit()
    print("shut down", file=sys.stderr)
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, {"my child.py": CHILD})
    return tmp_path


def test_a_bad_frame_or_a_dead_child_costs_that_trace_only(folder):
    troubles = {
        "print('log line', flush=True)": "runner_protocol_error",
        "send('replay_response', request_id='other', output={'text': ''})": "runner_protocol_error",
        "send('replay_response', request_id=id, output={'text': 5})": "runner_protocol_error",
        "subprocess.Popen(['sleep', '600']), os._exit(1)": "runner_died",
        "time.sleep(600)": "runner_timeout",
        "fail(code='bad_state')": "runner_exception",
        "fail(code='overloaded', retryable=True)": "service_unavailable",
        "lookup('search'), fail(code='tool_cache_miss')": "tool_cache_miss",
        "'last'": "last",
    }
    questions = [question for trouble in troubles for question in (trouble, "'fine'")]
    replays = replay(folder, *questions, runner=RUNNER, seconds=1.5, target={"concurrency": 1})
    assert outcomes(replays) == [outcome for code in troubles.values() for outcome in (code, "fine")]
    faults = {r.fault.code: r.fault for r in replays if r.fault}
    assert [code for code, fault in faults.items() if fault.transient] == ["service_unavailable"]
    assert faults["tool_cache_miss"].summary == "search"
    assert not any("jane" in fault.summary for fault in faults.values())
    assert "shut down" in log_of(folder)


def test_a_line_without_end_is_refused(folder):
    flood = "[sys.stdout.write('x' * 2**20) for _ in iter(int, 1)]"
    assert "over 32 MB" in replay(folder, flood, runner=RUNNER)[0].fault.summary


def test_tool_results_and_switched_off_tracing(folder):
    asked = case("lookup('get')", [("get", {"id": 1.0}, '{"a": 1}')])
    hit, env = outcomes(replay(folder, asked, "os.environ['LANGFUSE_TRACING_ENABLED']", runner=RUNNER))
    wanted = {"type": "tool_result", "lookup_id": "l1", "hit": True, "output_json": {"a": 1}}
    assert json.loads(hit).items() >= wanted.items()
    assert env == "false"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program", "no program 'no-such-program'"),
        ("sh -c 'exit 4'", "exited with code 4"),
        ("echo Starting up", "write logs to stderr"),
        ("sh 'open", "quote"),
    ],
)
def test_a_child_that_cannot_start_is_a_config_error(folder, command, message):
    with pytest.raises(ConfigError, match=message):
        replay(folder, runner=f"exec:{command}")


@pytest.mark.parametrize(
    ("options", "code", "line"),
    [
        (["--input", "'yes'"], 0, "ok   shutdown"),
        (["--input", "lookup('get')"], 0, "looked up get, a miss"),
        (["--input", "lookup('get')", "--tool-result", "get=5"], 0, "after looking up get"),
        (["--input", "print('hi')"], 1, "FAIL first request: a line on stdout is not UTF-8 JSON"),
    ],
)
def test_exec_check(folder, whatifd, options, code, line):
    done = whatifd("exec-check", *options, sys.executable, "-S", "my child.py")
    assert (done.returncode, line in done.stdout) == (code, True), done.stdout + done.stderr


def test_a_byte_order_mark_and_a_windows_line_end_are_read():
    line = b'{"v": 1, "type": "hello", "protocol": "whatifd-exec/1"}'
    assert parse_frame(b"\xef\xbb\xbf" + line + b"\r\n") == parse_frame(line)


TEXT = st.sampled_from(["PRIVATE", "\ud83d"]) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
SPAN = st.fixed_dictionaries({"name": TEXT}, optional={"args": VALUES, "error": VALUES})
OUTPUT = st.fixed_dictionaries({"text": TEXT}, optional={"tool_spans": st.lists(SPAN, max_size=2)})
FRAMES = st.fixed_dictionaries(
    {
        "v": st.just(1),
        "type": st.sampled_from(["hello", "tool_lookup", "replay_response", "replay_error", "PRIVATE"]),
        **dict.fromkeys(["request_id", "lookup_id", "tool_name", "protocol"], TEXT),
        "output": OUTPUT,
    }
)
KEYS = st.sampled_from(["v", "type", "request_id", "output", "args", "code", "retryable", "observed"])
LINES = st.builds(
    lambda f, edit: json.dumps(f | edit).encode(), FRAMES, st.dictionaries(KEYS, VALUES, max_size=2)
)
CUT = st.builds(lambda line, at, junk: line[:at] + junk, LINES, st.integers(0, 200), st.binary(max_size=3))
DEEP = st.sampled_from([150, 100_000]).map(lambda depth: b"[" * depth + b"]" * depth)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(LINES | CUT | DEEP | st.binary())
def test_any_line_is_a_frame_that_can_be_stored_or_a_clean_refusal(line):
    try:
        frame = parse_frame(line)
    except FrameError as error:
        assert "PRIVATE" not in str(error)
    else:
        assert isinstance(frame, Frame)
        assert digest(frame)
