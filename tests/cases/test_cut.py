import json

import pytest

from tests.cases.conversations import as_trace, conversation, read
from whatifd.cases.add import add_turns
from whatifd.cases.choose import Turn
from whatifd.cases.cut import cut_out
from whatifd.cases.mask import masked
from whatifd.replay.cases import cases_of
from whatifd.traces.turns import replayable_turns


def test_a_saved_turn_has_its_history_and_nothing_that_followed(tmp_path):
    trace = as_trace(conversation("a", model_parameters={"temperature": 0.3}))
    add_turns(tmp_path / "cases.jsonl", [Turn(trace, 1)])
    (saved,) = read(tmp_path / "cases.jsonl")
    (case,), (original,) = cases_of(saved, turns="all"), cases_of(trace, among=[1])
    assert (case.input, case.messages, case.recorded) == (
        original.input,
        original.messages,
        original.recorded,
    )
    assert case.recorded_calls[0].output == '{"status": "shipped-1"}'
    assert (saved.tools, saved.model_parameters) == (trace.tools, {"temperature": 0.3})
    assert "question 2" not in (tmp_path / "cases.jsonl").read_text()


def test_a_logged_turn_keeps_its_own_prompt_settings_and_attachment(tmp_path):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}
    said, log = [], []
    for turn in range(3):
        said.append({"role": "user", "content": [{"type": "text", "text": f"question {turn}"}, image]})
        reply = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": f"answer {turn}"}],
        }
        request = {"model": f"claude-{turn}", "system": f"Day {turn}", "max_tokens": 100 + turn}
        log.append({"request": request | {"messages": list(said)}, "response": reply})
        said.append({"role": "assistant", "content": reply["content"]})
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in log))
    (trace,) = read(tmp_path / "log.jsonl")
    add_turns(tmp_path / "cases.jsonl", [Turn(trace, 1)])
    (case,) = cases_of(read(tmp_path / "cases.jsonl")[0], turns="all")
    assert (case.system_prompt, case.trace.model) == ("Day 1", "claude-1")
    assert case.trace.model_parameters == {"max_tokens": 101}
    assert case.trace.model_requests[0].items == log[1]["request"]["messages"]
    assert "question 2" not in (tmp_path / "cases.jsonl").read_text()


@pytest.mark.parametrize("tracer", ["anthropic", "langfuse", "langsmith", "openai", "openinference", "otel"])
def test_real_turns_can_be_saved_and_masked(shared_data, tracer):
    files = sorted(path for path in (shared_data / "traces" / tracer).rglob("*.json*"))[:3]
    traces = [trace for path in files for trace in read(path)[:2] if not trace.why_unreplayable]
    cuts = [cut_out(trace, turn) for trace in traces for turn in list(replayable_turns(trace))[:3]]
    assert cuts
    assert None not in cuts
    for cut in cuts:
        (before,), (after,) = cases_of(cut, turns="all"), cases_of(masked(cut)[0], turns="all")
        assert [bool(r.items) for r in after.trace.model_requests] == [
            bool(r.items) for r in before.trace.model_requests
        ]
