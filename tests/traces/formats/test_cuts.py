"""Plain text that was cut with no mark, beside whole text that only looks like it."""

import json

import pytest

from tests.traces.formats.builders import ANSWER, SAID, USER, inference, langfuse, otlp, span, step
from tests.traces.helpers import read, write_lines
from whatifd.traces.formats.damage import CUT
from whatifd.traces.native import native_line

STORY = "My parcel never came and nobody told me why " * 1000
RULES = "Answer in the words of the shop and be brief " * 100


@pytest.fixture
def fault(tmp_path):
    def find(record):
        (trace,) = read(write_lines(tmp_path / "t.jsonl", [record]))
        (again,) = read(write_lines(tmp_path / "t.jsonl", [json.loads(native_line(trace))]))
        assert again.unreplayable == trace.unreplayable
        return trace.unreplayable

    return find


def call(asked, prompt="Be brief.", answer=ANSWER):
    messages = [{"role": "system", "content": prompt}, USER | {"content": asked}]
    return otlp(span(inference(messages, answer=answer)))


@pytest.mark.parametrize("limit", [256, 1000, 4095, 12_000])
def test_the_longest_attribute_has_a_usual_limits_length(fault, limit):
    assert fault(call(STORY[:limit])) == fault(call("Hi", answer=STORY[:limit])) == CUT
    assert fault(call(STORY[: limit + 7])) is None
    assert fault(call(STORY[:limit], prompt=STORY[: limit + 7])) is None


def test_two_texts_end_at_the_same_odd_length(fault):
    assert fault(call(STORY[:333], RULES[:333])) == CUT
    assert fault(call(STORY[:333], STORY[:332] + "x")) is None
    assert fault(call(STORY[:255] + "?")) is None


@pytest.mark.parametrize(
    "holder",
    [
        lambda asked, said, usage: langfuse(step("GENERATION", [asked], said, usageDetails=usage)),
        lambda asked, said, usage: {"messages": [asked, said], "usage": usage},
        lambda asked, said, usage: {"input": asked["content"], "output": said["content"], "usage": usage},
    ],
)
def test_more_tokens_were_counted_than_a_text_of_round_length_holds(fault, holder):
    def asked(text, tokens):
        return fault(holder(USER | {"content": text}, SAID, {"input_tokens": tokens}))

    assert asked(STORY[:500], 900) == asked(STORY[:500] + "...", 900) == CUT
    assert asked(STORY[:500], 130) is None
    assert asked(STORY[:507], 900) is None  # A prompt that was not recorded counts too.
    assert fault(holder(USER, SAID | {"content": STORY[:1000]}, {"output_tokens": 900})) == CUT


def test_a_full_cell_of_a_spreadsheet(tmp_path):
    (tmp_path / "t.csv").write_text(f"input\n{STORY[:32_767]}\n{STORY[:32_760]}\n", encoding="utf-8")
    assert [trace.unreplayable for trace in read(tmp_path)] == [CUT, None]
