import json

import pytest

from tests.traces.formats.checks import assert_scenario, read
from tests.traces.formats.dialects import CALLS, NAME
from tests.traces.formats.scenario import ANSWER, ERROR, HISTORY, ORDER, QUESTION, SYSTEM
from whatifd.errors import SourceError
from whatifd.traces.formats import read_inspect_log


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A log of two epochs, in both of Inspect's formats and written by Inspect."""
    from inspect_ai.log import EvalLog, write_eval_log

    given = [*HISTORY, {"role": "user", "content": QUESTION}]
    calls = [{"id": id, "function": NAME, "arguments": args} for id, args in CALLS]
    sample = {
        "id": "orders",
        "input": given,
        "target": "Shipped",
        "messages": [
            {"role": "system", "content": SYSTEM},
            *given,
            {
                "role": "assistant",
                "content": [{"type": "reasoning", "reasoning": "Hm."}],
                "tool_calls": calls,
            },
            {"role": "tool", "tool_call_id": "c1", "content": json.dumps(ORDER)},
            {
                "role": "tool",
                "tool_call_id": "c2",
                "content": "",
                "error": {"type": "unknown", "message": ERROR},
            },
            {"role": "assistant", "content": "attachment://a1"},
        ],
        "attachments": {"a1": ANSWER},
        "scores": {"match": {"value": "P"}, "rubric": {"value": {"tone": True}}, "note": {"value": "fine"}},
    }
    spec = {
        "created": "2027-01-01T09:00:00Z",
        "task": "shop",
        "model": "mockllm/model",
        "dataset": {},
        "config": {},
    }
    samples = [{**sample, "epoch": epoch} for epoch in (1, 2)]
    log = EvalLog.model_validate({"status": "success", "eval": spec, "samples": samples})
    folder = tmp_path_factory.mktemp("logs")
    for suffix in ("eval", "json"):
        write_eval_log(log, folder / f"log.{suffix}")
    return folder


@pytest.mark.parametrize("name", ["log.eval", "log.json"])
def test_each_epoch_is_a_trace_of_the_samples_session(logs, name):
    first, second = read_inspect_log(logs / name)
    assert_scenario(first)
    assert (first.expected, first.model) == ("Shipped", "mockllm/model")
    assert first.scores == {"match": 0.5, "rubric.tone": 1}
    assert first.trace_id != second.trace_id
    assert first.session_id == second.session_id


def test_a_decoded_log_reads_like_its_file(logs):
    path = logs / "log.json"
    assert read([json.loads(path.read_bytes())]) == list(read_inspect_log(path))


def test_a_cut_log_is_refused(logs, tmp_path):
    path = tmp_path / "cut.eval"
    path.write_bytes((logs / "log.eval").read_bytes()[:200])
    with pytest.raises(SourceError, match="Inspect cannot read"):
        list(read_inspect_log(path))
