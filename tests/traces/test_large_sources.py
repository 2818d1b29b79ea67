import json
import random
from itertools import permutations

import pytest

from tests.traces.formats.builders import ANSWER, SAID, USER, inference, otlp, outline, span
from tests.traces.formats.scenario import RECORDED
from tests.traces.helpers import configured, read, trace, write_lines
from whatifd.errors import SourceError
from whatifd.traces.adapters import open_sample
from whatifd.traces.formats import shelf
from whatifd.traces.summary import survey


def test_spans_in_any_order_make_the_same_traces_and_the_same_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "_FEWEST_HELD", 3)
    monkeypatch.setattr(shelf, "_SPOOLED_BYTES", 1000)
    rows = []
    for number in range(60):
        root = {"input.value": f"question {number}", "tag.tags": json.dumps([f"side{number % 2}"])}
        rows.append(span(root, 0, f"t{number}"))
        asked = [{"role": "user", "content": f"question {number}"}]
        rows.append(span(inference(asked), 1, f"t{number}", parentSpanId="s0"))
    random.Random(0).shuffle(rows)
    path = write_lines(tmp_path / "t.jsonl", map(otlp, rows))
    whole = {found.trace_id: found for found in read(path)}
    assert {name: (outline(found), found.model) for name, found in whole.items()} == {
        f"t{n}": ([("user", f"question {n}"), ("assistant", ANSWER)], "gpt-4o") for n in range(60)
    }
    # The second filter reads the model, so every trace is assembled before it is matched.
    lazy, eager = (open_sample(configured(path, text)) for text in ("tag:side1", "tag:side1,model:gpt-4o"))
    assert lazy.take("baseline", 20) == eager.take("baseline", 20)
    assert (len(lazy.take("baseline", 99)), lazy.matched) == (30, {"baseline": 30})


@pytest.mark.parametrize("depth", [190, 210, 400, 1200, 9000])
def test_the_limit_on_nesting_does_not_depend_on_the_parser(tmp_path, depth):
    text = json.dumps(trace(1, metadata={"k": "@", "brackets": "[" * 999})).replace(
        '"@"', "[" * depth + "]" * depth
    )
    (tmp_path / "t.jsonl").write_text(text)
    if depth > 300:
        with pytest.raises(SourceError, match="nested over 200 levels"):
            read(tmp_path)
    else:
        assert (
            list(survey(configured(tmp_path)).unreplayable)
            == ["it is nested over 200 levels deep"][: depth > 200]
        )


@pytest.mark.parametrize("name", ["braintrust", "datadog", "langfuse_sdk", "langsmith", "mlflow"])
def test_a_picked_trace_is_the_same_as_when_all_are_read(name):
    path = RECORDED / f"{name}.jsonl"
    whole = {found.trace_id: found for found in read(path) if not found.why_unreplayable}
    picked = open_sample(configured(path, "all")).take("baseline", 30)
    assert {found.trace_id: found for found in picked} == whole != {}


@pytest.mark.parametrize("last", [None, "again", "longer", "logged"])
def test_picked_transcripts_are_the_same_as_when_all_are_read(tmp_path, last):
    rows = [
        {"id": n, "tags": [f"side{n % 2}"], "score": 1, "messages": [USER | {"content": f"Hi {n}"}, SAID]}
        for n in range(9)
    ]
    longer = [*rows[1]["messages"], USER]
    more = {
        "again": [rows[1]],
        "longer": [rows[1] | {"messages": longer}],
        "logged": [{"messages": longer, "tags": ["side1"], "response": ANSWER}],
    }
    path = write_lines(tmp_path / "t.jsonl", rows + more.get(last, []))
    picked = open_sample(configured(path, "tag:side1")).take("baseline", 30)
    assert sorted(picked, key=lambda found: found.trace_id) == read(path)[1::2]


def test_a_patch_may_come_before_its_run_and_lack_its_links(tmp_path):
    root = {"id": "t", "trace_id": "t", "run_type": "chain", "name": "shop", "inputs": {"question": "Hi"}}
    call = {"id": "c", "trace_id": "t", "parent_run_id": "t", "run_type": "llm", "inputs": {"prompt": "Hi"}}
    patch = {"id": "c", "run_type": "llm", "name": "model", "outputs": {"output": ANSWER}}
    for records in permutations([root, call, patch]):
        (found,) = read(write_lines(tmp_path / "t.jsonl", records))
        assert (found.name, outline(found)) == ("shop", [("user", "Hi"), ("assistant", ANSWER)])
