"""Overrides, other APIs, and what cannot be sent."""

import json
from typing import get_type_hints

import pytest

from tests.project import LOOKUP, codes, trace
from tests.standins.provider import Call
from whatifd import ConfigError
from whatifd.models.routes import Routes
from whatifd.replay.request import request_for
from whatifd.replay.variant import Edits, UnreplayableError, Variant
from whatifd.traces.formats.settings import API_SETTINGS

SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}}, "required": ["label"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "o", "strict": True, "schema": SCHEMA}}
ASKED = [{"role": "user", "content": "Hi"}]
CLAUDE = "claude-sonnet-4-6"


def chat(**settings):
    return {"request": {"model": "gpt-4o", "messages": ASKED} | settings}


def responses(**settings):
    return {"request": {"model": "gpt-5", "input": "Hi"} | settings}


def messages(**settings):
    return {"request": {"model": CLAUDE, "max_tokens": 900, "messages": ASKED} | settings}


def planned(bench, record, **edits):
    return request_for(bench.cases(record)[0], Variant("arm", edits=Edits(**edits)), Routes({}))


def settings_of(plan):
    return {key: value for key, value in plan.body.items() if key not in ("messages", "input", "tools")}


@pytest.mark.parametrize(
    ("record", "overrides", "expected"),
    [
        (responses(), {}, {}),
        (chat(model="gpt-5"), {"temperature": 0.2}, {"temperature": 0.2}),
        (messages(), {"temperature": "0.2"}, {"max_tokens": 900, "temperature": 0.2}),
        (chat(max_completion_tokens=5), {"max_tokens": 9}, {"max_completion_tokens": 9}),
        (responses(), {"max_tokens": 9}, {"max_output_tokens": 9}),
        (chat(stop=["a"]), {"stop_seqs": ["b"]}, {"stop": ["b"]}),
        (chat(temperature=0, seed=1), {"temperature": None}, {"seed": 1}),
        (responses(max_output_tokens=9), {"max_tokens": None}, {}),
        (chat(), {"top_k": 4, "reasoning": {"effort": "low"}}, {"top_k": 4, "reasoning_effort": "low"}),
        (
            responses(reasoning={"effort": "high", "summary": "auto"}),
            {"reasoning_effort": "low"},
            {"reasoning": {"effort": "low", "summary": "auto"}},
        ),
        (messages(), {"effort": "low"}, {"max_tokens": 900, "output_config": {"effort": "low"}}),
    ],
)
def test_an_override_reaches_the_request_in_the_apis_words(bench, record, overrides, expected):
    plan = planned(bench, record, overrides=overrides)
    assert (settings_of(plan), plan.refused) == (expected, [])


def test_every_setting_of_the_sdks_is_known():
    from anthropic.types.message_create_params import MessageCreateParamsBase
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    content = {"model", "messages", "input", "system", "instructions", "tools", "functions"}
    transport = {"stream_options", "background", "background_options", "user_profile_id", "workspace_id"}
    shapes = (CompletionCreateParamsBase, ResponseCreateParamsBase, MessageCreateParamsBase)
    for known, shape in zip(API_SETTINGS.values(), shapes, strict=True):
        assert set(get_type_hints(shape)) - known - content - transport <= {
            "conversation",
            "previous_response_id",
        }


@pytest.mark.parametrize(
    ("record", "overrides", "message"),
    [
        (chat(), {"temprature": 0}, r"overrides\.temprature: .* Did you mean temperature\?"),
        (chat(), {"temperature": "hot"}, "'hot' is not a value"),
        (responses(), {"reasoning": {"efort": "low"}}, "no setting 'efort'"),
        (messages(), {"seed": 1}, r"overrides\.seed: .* cannot take this"),
        (chat(), {"tool_choice": "required"}, r"overrides\.tool_choice: .* cannot take this"),
        (messages(anthropic_version="2026-10-21"), {"temperature": 0}, r"temperature: .* cannot take this"),
    ],
)
def test_an_override_that_would_go_untested_stops_the_run(bench, experiment, record, overrides, message):
    experiment.traces([record])
    with pytest.raises(ConfigError, match=message):
        experiment.run(change={"overrides": overrides})
    assert not bench.provider.requests


FORCED = {"type": "function", "function": {"name": "lookup"}}
ON_CHAT = {"response_format": FORMAT, "tool_choice": FORCED, "parallel_tool_calls": False, "stop": "END"}


@pytest.mark.parametrize(
    ("record", "model", "expected", "unsent"),
    [
        (
            chat(tools=[LOOKUP], **ON_CHAT, max_tokens=50, temperature=0, top_p=1, seed=1),
            CLAUDE,
            {
                "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
                "tool_choice": {"type": "tool", "name": "lookup", "disable_parallel_tool_use": True},
                "stop_sequences": ["END"],
                "max_tokens": 50,
                "temperature": 0,
            },
            ["seed"],
        ),
        (
            messages(tools=[LOOKUP], tool_choice={"type": "any"}, output_config={"effort": "low"}, top_k=3),
            "gpt-5",
            {"max_completion_tokens": 900, "tool_choice": "required", "reasoning_effort": "low"},
            ["top_k"],
        ),
        (messages(thinking={"type": "adaptive"}), "gpt-4o", {"max_tokens": 900}, ["thinking"]),
        (
            responses(text={"format": {"type": "json_object"}}, reasoning={"effort": "low"}),
            "claude-opus-5",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}, "max_tokens": 32_000},
            ["response_format"],
        ),
        (
            chat(tools=[LOOKUP], **ON_CHAT, verbosity="low"),
            "mockllm/model",
            {
                "response_schema": {"name": "o", "strict": True, "json_schema": SCHEMA},
                "tool_choice": {"name": "lookup"},
                "parallel_tool_calls": False,
                "stop_seqs": ["END"],
            },
            ["verbosity"],
        ),
    ],
)
def test_another_api_gets_each_equivalent_and_the_rest_is_named(bench, record, model, expected, unsent):
    plan = planned(bench, record, model=model)
    assert (settings_of(plan), plan.unsent) == (expected, unsent)


def test_attachments_are_translated_or_the_trace_is_passed_over(bench):
    def asked(part):
        return [{"role": "user", "content": [part, {"type": "text", "text": "Hi"}]}]

    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA=="}}
    (part, _) = planned(bench, messages(messages=asked(pdf)), model="gpt-4o").body["messages"][0]["content"]
    assert part["file"]["file_data"] == "data:application/pdf;base64,AA=="
    assert planned(bench, chat(messages=asked(part)), model=CLAUDE).body["messages"] == asked(pdf)
    for own in (
        {"type": "input_audio", "input_audio": {"data": "AA=="}},
        {"type": "file", "file": {"file_id": "file-1"}},
    ):
        with pytest.raises(UnreplayableError, match="attachment"):
            planned(bench, chat(messages=asked(own)), model=CLAUDE)


@pytest.mark.parametrize(
    "record",
    [
        responses(tools=[{"type": "mcp", "server_label": "shop", "authorization": "SECRET"}]),
        responses(tools=[{"type": "shell", "environment": {"type": "container_auto"}}]),
        responses(tools=[{"type": "code_interpreter", "container": "cntr_1"}]),
        messages(mcp_servers=[{"type": "url", "name": "shop", "authorization_token": "SECRET"}]),
        messages(tools=[{"type": "teleport_20270101", "name": "teleport"}]),
        trace(1, tools=[LOOKUP, {"type": "mcp", "server_label": "shop", "headers": {"key": "SECRET"}}]),
    ],
)
def test_a_providers_tool_that_may_act_is_never_sent(bench, record):
    assert "SECRET" not in repr(bench.read(record))
    with pytest.raises(UnreplayableError, match="can act on the world"):
        planned(bench, record)


def test_a_providers_harmless_tool_is_translated_or_the_trace_is_passed_over(bench):
    assert planned(bench, responses(tools=[{"type": "web_search"}]), model=CLAUDE).body["tools"] == [
        {"type": "web_search_20250305", "name": "web_search"}
    ]
    with pytest.raises(UnreplayableError, match="cannot be given"):
        planned(bench, messages(tools=[{"type": "memory_20250818", "name": "memory"}]), model="gpt-4o")


@pytest.mark.parametrize("is_logged", [True, False])
def test_a_forced_call_that_nothing_ran_is_the_answer(bench, is_logged):
    tool = {"type": "function", "function": {"name": "final", "parameters": SCHEMA}}
    call = {"id": "c1", "type": "function", "function": {"name": "final", "arguments": '{"label": "late"}'}}
    record = trace(1, model="gpt-4o", tools=[tool], model_parameters={"tool_choice": "required"})
    record["messages"][-1]["content"] = '{"label": "late"}'
    if is_logged:
        reply = {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}
        record = chat(tools=[tool], tool_choice="required") | {"response": reply}
    bench.provider.model = lambda asked: Call("final", {"label": "lost"})
    assert len(bench.send(bench.cases(record, fork="turn"))) == 1
    output = bench.replays[0].output
    assert bench.replays[0].fault is None
    assert (output.tool_spans[0].args if is_logged else json.loads(output.text)) == {"label": "lost"}


def test_thinking_goes_back_unless_its_model_ties_it_to_the_prompt(bench):
    thought = {"type": "thinking", "thinking": "MUSING", "signature": "s"}
    said = [*ASKED, {"role": "assistant", "content": [thought, {"type": "text", "text": "Hello"}]}, *ASKED]
    for model, prompt, is_sent in [
        (CLAUDE, "New", True),
        ("claude-opus-5-5", None, True),
        ("claude-opus-5-5", "New", False),
    ]:
        case = bench.cases(messages(model=model, messages=said) | {"response": "Bye"})[-1]
        plan = request_for(case, Variant("arm", edits=Edits(system_prompt=prompt)), Routes({}))
        assert ("MUSING" in json.dumps(plan.body), not plan.unsent) == (is_sent, is_sent)


def test_messages_that_were_edited_outrank_the_kept_request(bench):
    from whatifd.traces.native import native_line

    (read,) = bench.read(messages(system="Secret rule.", messages=[{"role": "user", "content": "I am Ada"}]))
    for number, field in enumerate(("system", "messages")):
        record = json.loads(native_line(read))
        record["messages"][number]["content"] = "Redacted"
        assert "Redacted" in json.dumps(planned(bench, record).body[field])


def test_a_dropped_schema_is_named_and_a_harmful_change_under_it_is_seen(bench, experiment):
    def model(asked):
        if '"reasoning"' in asked.system:
            return json.dumps({"reasoning": "", "score": int("BAD" not in asked.user)})
        return "BAD" if "HARM" in asked.system and "response_format" in asked.body else "Good"

    bench.provider.model = model
    experiment.traces(
        trace(n, model="gpt-4o", model_parameters={"response_format": FORMAT}) for n in range(20)
    )
    assert experiment.run().verdict_state == "ship"
    assert experiment.run(change={"system_prompt": "HARM"}).verdict_state == "dont_ship"
    experiment.traces(
        trace(n, model="gpt-4o", model_parameters={"response_format": "Label"}) for n in range(20)
    )
    control = experiment.run(change={"system_prompt": "Be kind."}).methodology.control
    assert not control.verified
    assert "Not sent for either arm: response_format (of this kind) (20 cases)." in control.description


def test_a_star_stands_for_every_tool(bench, experiment):
    def model(asked):
        if '"reasoning"' in asked.system:
            return json.dumps({"reasoning": "", "score": 1})
        return "Done" if asked.results else Call("lookup", {"order": -1})

    bench.provider.model = model
    experiment.traces(trace(n, tool=True) for n in range(20))
    report = experiment.run(target={"tools": {"*": {"ignore_args": "order"}}})
    assert (report.verdict_state, codes(report) & {"tool_cache_miss"}) == ("ship", set())
    with pytest.raises(ConfigError, match="ordre"):
        experiment.run(target={"tools": {"*": {"ignore_args": "ordre"}}})


def test_a_tools_file_gives_the_whole_list_and_all_of_it_must_be_sent(bench, experiment):
    search = {"type": "web_search"}
    assert "tools" not in planned(bench, responses(tools=[search]), tools=[], provider_tools=[]).body
    assert planned(bench, responses(), tools=[], provider_tools=[search]).body["tools"] == [search]
    experiment.traces([chat(tools=[LOOKUP])])
    experiment.write("tools.json", json.dumps([LOOKUP["function"] | {"input_examples": [{"order": 1}]}]))
    with pytest.raises(ConfigError, match="cannot be given a tool's input_examples"):
        experiment.run(change={"tools_file": "tools.json"})
    assert not bench.provider.requests
