"""What the server gets for each public trace file, against what the raw file holds."""

import json
import re

import pytest

from tests.replay.requests import raw
from tests.traces.helpers import read
from whatifd.replay.cases import cases_of
from whatifd.replay.variant import Original, UnreplayableError

ANTHROPIC_LOGS = [
    "anthropic/pydanticai_parallel_tools.jsonl",
    "anthropic/pydanticai_thinking.jsonl",
    "anthropic/sdk_go_tool_error.jsonl",
    "anthropic/sdk_python_http_pairs.json",
]
INSPECT_LOGS = [
    "inspect/everyeval_pubmedqa.json",
    "inspect/inspectai_browser.json",
    "inspect/inspectai_popularity.eval",
]
# The span of the first trace's first request, and its key that holds the messages.
SPANS = {
    "langfuse/agentprism_1.json": ("6310949eab3e9b67", "input"),
    "langfuse/ibmclear_sdk_dump.json": ("5fb025447e28c152", "input"),
    "langfuse/kitaru_api_traces.jsonl": ("a21c3d2822d58582", "input"),
    "langfuse/langfuse_agno-2025-06-11.json": ("ca136de468e156c9", "llm.input_messages"),
    "langfuse/langfuse_autogen-2025-06-06.json": ("83517f9062f5ada4", "input"),
    "langfuse/langfuse_google-adk-2025-08-28.json": ("f6e4c65297e40c96", "input"),
    "langfuse/langfuse_google-vertex-tools-langchain-2025-09-19.json": ("vertex-gemini-obs-001", "input"),
    "langfuse/langfuse_langgraph-python-2025-08-22.json": ("4f6535aaebcda355", "input"),
    "langfuse/langfuse_openai-agents-2025-09-30.json": ("98870087af69bf06", "llm.input_messages"),
    "langfuse/langfuse_pydantic-ai-2025-06-06.json": ("5cb389a3bdd21a6e", "input"),
    "langfuse/langfuse_pydantic-ai-tools-2025-12-04.json": ("be64c23f44dd98be", "input"),
    "langfuse/langfuse_vertex-ai-2025-08-01.json": ("125abcbf5c41f4df", "input"),
    "langsmith/skillsbench_genres_revenue.jsonl": ("019c5e97-dc86-7561-94b4-245f66841fce", "inputs"),
    "openinference/agentprism_rag_earnings_agent.json": ("GcmtOA5tpAU=", "llm.input_messages"),
    "openinference/strandsevals_openai_agents_openinference.json": ("01647d903e5ce6db", "llm.input_messages"),
    "openinference/thesis_phoenix_dataframe.jsonl": ("877c8ccb5e81f014", "attributes.input.value"),
    "otel/agentevals_jaeger.json": ("6c728e555894414d", "gen_ai.prompt"),
    "otel/evalkit_strands_collector.jsonl": ("75a461913bd7e9ea", "gen_ai.user.message"),
    "otel/strandsevals_adk.json": ("f402c1e62b85df9b", "gcp.vertex.agent.llm_request"),
    "otel/strandsevals_openai_agents_genai.json": ("d58d9a3defe5fd21", "gen_ai.input.messages"),
}
ON_RESPONSES = ("agentprism_1", "openai-agents", "openai_agents")
SINGLES = [
    "anthropic/lingua_request.json",
    "openai/foundry_zava_retail.jsonl",
    "openai/evalprotocol_airline.jsonl",
]
LACKS_DEFINITIONS = "langfuse/langfuse_claude-agent-2025-12-22.json"
SPARE = Original(spare_model="gpt-4o")


@pytest.fixture
def folder(shared_data):
    return shared_data / "traces"


def steps(trace):
    return cases_of(trace, turns="all", fork="step")


def test_every_file_is_covered(folder, bench):
    listed = [*ANTHROPIC_LOGS, *INSPECT_LOGS, *SPANS, *SINGLES, LACKS_DEFINITIONS]
    assert sorted(listed) == sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    with pytest.raises(UnreplayableError, match="tool definitions"):
        bench.send(steps(read(folder / LACKS_DEFINITIONS)[0]))


@pytest.mark.parametrize("name", ANTHROPIC_LOGS)
def test_each_logged_request_is_sent_again(folder, bench, name):
    logged = [record["request"].get("body", record["request"]) for record in raw.records(folder / name)]
    expected = [{key: value for key, value in body.items() if key != "stream"} for body in logged]
    assert bench.bodies(steps(read(folder / name)[0])) == expected


def test_a_bare_request_is_sent_up_to_its_first_reply(folder, bench):
    body = json.loads((folder / SINGLES[0]).read_bytes())
    assert bench.bodies(steps(read(folder / SINGLES[0])[0])) == [body | {"messages": body["messages"][:1]}]


def test_transcripts_are_sent_up_to_each_reply(folder, bench):
    for record, trace in zip(raw.records(folder / SINGLES[1]), read(folder / SINGLES[1]), strict=True):
        said = raw.without_nulls(record["messages"])
        replies = [n for n in range(1, len(said)) if said[n]["role"] == "assistant" != said[n - 1]["role"]]
        bodies = bench.bodies(steps(trace), original=SPARE)
        assert [raw.without_nulls(body.pop("messages")) for body in bodies] == [said[:n] for n in replies]
        assert bodies == [{"model": "gpt-4o", "tools": record["tools"]}] * len(replies)


def test_a_transcript_without_definitions_is_sent_until_it_calls_a_tool(folder, bench):
    said = raw.records(folder / SINGLES[2])[0]["messages"]
    (body,) = bench.bodies(steps(read(folder / SINGLES[2])[0])[:1], original=SPARE)
    assert body == {"model": "gpt-4o", "messages": said[:2]}


@pytest.mark.parametrize("name", INSPECT_LOGS)
def test_an_inspect_sample_is_sent_as_its_first_call_was(folder, bench, name):
    from inspect_ai.log import read_eval_log

    sample = read_eval_log(folder / name, resolve_attachments=True).samples[0]
    event = next(event for event in sample.events if event.event == "model")
    (body,) = bench.bodies(steps(read(folder / name)[0])[:1])
    assert body.pop("messages") == [
        {"role": message.role, "content": message.text} for message in event.input
    ]
    assert raw.tools(body.pop("tools", [])) == raw.tools(
        [t.model_dump(exclude_none=True) for t in event.tools]
    )
    assert event.model.endswith(body.pop("model"))
    assert body == raw.settings(event.config.model_dump())


@pytest.mark.parametrize("name", SPANS)
def test_a_traced_request_has_the_spans_messages_tools_and_settings(folder, bench, name):
    span_id, key = SPANS[name]
    span, first = raw.span(folder / name, span_id), read(folder / name)[0]
    if "anthropic.claude" in first.model:  # Bedrock's name, which goes to a gateway only if told.
        first.model_api = "openai-chat"
    (request,) = bench.send(steps(first)[:1])
    body = request.json
    assert request.path == (
        "/v1/responses" if any(word in name for word in ON_RESPONSES) else "/v1/chat/completions"
    )
    assert json.dumps(body.pop("model")) in json.dumps(span)
    said = [body.pop("instructions", None), body.pop("input", None), body.pop("messages", None)]
    expected = raw.texts(raw.under(span, key))
    if "autogen" in name:  # Its tracer prints the conversation.
        expected = re.split(r"\n?(?:system|user): ", expected[0])[1:]
    assert raw.texts(said) == expected
    if defined := raw.tools(span):
        assert raw.tools(body["tools"]) == defined
    body.pop("tools", None)
    recorded = raw.settings(
        *(span[key] for key in span if raw.SETTINGS_KEYS.search(key)), raw.request_keys(span)
    )
    if "/responses" in request.path:  # The reply repeats these, though the API does not take them.
        assert not (recorded.pop("frequency_penalty", 0) or recorded.pop("presence_penalty", 0))
    assert body == recorded
