import json
import re

import pytest

from tests.cases.conversations import as_trace, calling
from whatifd.cases.cut import read_back
from whatifd.cases.mask import masked
from whatifd.replay.cases import cases_of
from whatifd.traces.native import native_line

KEY = "sk-" + "a1B2" * 8


def mask(question, *steps, prompt="Help.", **fields):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}, *steps]
    record = {"trace_id": "t", "messages": [*messages, {"role": "assistant", "content": "Done"}]}
    trace, is_whole = masked(as_trace(record | fields))
    return cases_of(read_back(trace))[0], native_line(trace).decode(), is_whole


def test_each_value_has_one_stand_in_of_its_own_wherever_it_is():
    case, line, is_whole = mask(
        f"I am Jane.Doe@corp.io, not josé@corp.io. Order 88123456, key {KEY}",
        *calling(
            {"to": "jane.doe@corp.io", "order": 88123456}, {"cc": "x\njosé@corp.io", "password": "hunter22"}
        ),
        *calling({"to": "josé@corp.io"}, {"ok": True, "token": None}, "c2"),
        metadata={"id": "jane.doe@corp.io"},
    )
    assert is_whole
    assert not re.search("corp.io|88123456|hunter22|" + KEY, line)
    jane, jose = re.findall(r"\w+@example.com", case.input.user_message)
    order = int(re.search(r"Order (\d{8}),", case.input.user_message)[1])
    assert jane != jose
    assert [call.args for call in case.recorded_calls] == [{"to": jane, "order": order}, {"to": jose}]
    assert json.loads(case.recorded_calls[0].output)["cc"] == f"x\n{jose}"
    assert case.recorded_calls[1].output == '{"ok": true, "token": null}'
    assert case.input.metadata == {"id": jane}


def test_a_phone_number_that_the_agent_reformats_still_matches():
    case, line, is_whole = mask("Call (415) 555-2671", *calling({"phone": "+14155552671"}, "ok"))
    assert is_whole
    assert "2671" not in line
    assert case.recorded_calls[0].args == {"phone": "+1" + re.sub(r"\D", "", case.input.user_message)}


@pytest.mark.parametrize(
    ("question", "prompt", "arguments"),
    [
        ("Escalate", "Help.", {"to": "desk@corp.io"}),
        ("Escalate", "Escalate to desk@corp.io.", {"to": "desk@corp.io"}),
        ("My card is 4242 4242 4242 9876", "Help.", {"last4": "9876"}),
        ("Order 88123456", "Help.", {"order": "ORD88123456"}),
        ("I am janedoe@corp.io", "Help.", {"user": "janedoe"}),
    ],
)
def test_a_value_stays_where_the_call_could_not_be_made_without_it(question, prompt, arguments):
    case, line, is_whole = mask(question, *calling(arguments, {"owner": "bob@other.net"}), prompt=prompt)
    assert (case.input.user_message, case.system_prompt) == (question, prompt)
    assert case.recorded_calls[0].args == arguments
    assert not is_whole
    assert "bob@" not in line


def test_the_request_in_its_own_words_is_masked_but_not_its_attachments_or_ids():
    data, call_id = "aB3" * 20, "toolu_01" + "1234567890"
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    use = {"type": "tool_use", "id": call_id, "name": "lookup", "input": {"id": "jane@corp.io"}}
    thought = {"type": "thinking", "thinking": "She is jane@corp.io", "signature": data}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "I am jane@corp.io"}, image]},
        {"role": "assistant", "content": [thought, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "ok"}]},
        {"role": "assistant", "content": "Done"},
    ]
    trace, _ = masked(as_trace({"trace_id": "t", "messages": messages}))
    assert b"corp.io" not in native_line(trace)
    items = cases_of(read_back(trace), fork="step")[1].trace.model_requests[0].items
    assert items[0]["content"][1] == image
    assert items[1]["content"] == [use | {"input": {"id": "user1@example.com"}}]
