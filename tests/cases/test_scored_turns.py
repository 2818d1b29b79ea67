import json

import pytest

from tests.cases.conversations import read

SAID = [{"role": role, "content": f"{role} {turn}"} for turn in range(3) for role in ("user", "assistant")]


def score_turns(tmp_path, records):
    (path := tmp_path / "traces.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (trace,) = read(path)
    return trace.score_turns


@pytest.mark.parametrize(
    ("scores", "expected"),
    [((None, 0, None), 1), ((0, None, None), 0), ((1, 1, 0), 2), ((0, 0, 0), None), ((None, None, 0), None)],
)
def test_a_score_on_one_request_of_a_log(tmp_path, scores, expected):
    records = [
        {
            "request": {"model": "gpt-4o", "messages": SAID[: 2 * turn + 1]},
            "response": {"object": "chat.completion", "choices": [{"message": SAID[2 * turn + 1]}]},
            **({} if score is None else {"scores": {"ok": score}}),
        }
        for turn, score in enumerate(scores)
    ]
    assert score_turns(tmp_path, records).get("ok") == expected


@pytest.mark.parametrize(("scored", "expected"), [("call1", {"ok": 1}), ("call0", {"ok": 0}), (None, {})])
def test_a_score_on_one_span(tmp_path, scored, expected):
    observations = [
        {
            "id": f"call{turn}",
            "type": "GENERATION",
            "startTime": f"2026-01-01T00:00:0{turn}Z",
            "input": SAID[: 2 * turn + 1],
            "output": SAID[2 * turn + 1],
        }
        for turn in range(3)
    ]
    score = {"name": "ok", "value": 0, "dataType": "NUMERIC", "traceId": "t", "observationId": scored}
    record = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "observations": observations, "scores": [score]}
    assert score_turns(tmp_path, [record]) == expected
