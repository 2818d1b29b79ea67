"""Records the files in recorded/ from real instrumentation libraries, against the Anthropic stand-in.

Run `python -m tests.traces.formats.record` in an environment of its own, with anthropic, langfuse, langsmith,
openinference-instrumentation-anthropic, opentelemetry-instrumentation-anthropic and
pydantic-ai-slim[anthropic].
"""

import json
import os
import subprocess
import sys

from tests.standins.anthropic import Anthropic, text, tool_use
from tests.standins.server import Reply, StandIn
from tests.traces.formats.scenario import (
    ANSWER,
    ERROR,
    HISTORY,
    MODEL,
    ORDER,
    PREAMBLE,
    QUESTION,
    RECORDED,
    SCHEMA,
    SYSTEM,
)

TOOLS = [{"name": "find_order", "description": "Look up an order.", "input_schema": SCHEMA}]
_ABOUT_THE_MACHINE = ("exception.stacktrace", "runtime", "serialized")


def model(body):
    if text(body["messages"][-1]["content"]) != QUESTION:
        return ANSWER
    calls = [tool_use("find_order", {"order_id": order_id}) for order_id in ("A1", "B2")]
    return [{"type": "text", "text": PREAMBLE}, *calls]


def find_order(order_id: str) -> dict:
    """Look up an order."""
    if order_id != "A1":
        raise LookupError(ERROR)
    return ORDER


def agent(question, client, tool=find_order, **options):
    messages = [*HISTORY, {"role": "user", "content": question}]
    while True:
        reply = client.messages.create(
            model=MODEL, max_tokens=300, system=SYSTEM, tools=TOOLS, messages=list(messages), **options
        )
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": call.id, **run(tool, call)} for call in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def run(tool, call):
    try:
        return {"content": json.dumps(tool(call.input["order_id"]))}
    except LookupError as error:
        return {"content": str(error), "is_error": True}


def client(**options):
    import anthropic

    return anthropic.Anthropic(**{"open_telemetry": False, **options})


def tracing():
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(resource=Resource({"service.name": "shop"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider, exporter


def as_otlp(exporter):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return [MessageToDict(encode_spans([span])) for span in exporter.get_finished_spans()]


def as_console(exporter):
    return [json.loads(span.to_json()) for span in exporter.get_finished_spans()]


def openinference():
    from openinference.instrumentation import OITracer, TraceConfig, using_session
    from openinference.instrumentation.anthropic import AnthropicInstrumentor

    provider, exporter = tracing()
    AnthropicInstrumentor().instrument()
    tracer = OITracer(provider.get_tracer("shop"), TraceConfig())
    with using_session("s1"):
        tracer.agent(lambda question: agent(question, client(), tracer.tool(find_order)))(QUESTION)
    return as_otlp(exporter)


def openllmetry():
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    provider, exporter = tracing()
    AnthropicInstrumentor().instrument()
    with provider.get_tracer("shop").start_as_current_span("POST /chat"):
        agent(QUESTION, client())
    return as_console(exporter)


def pydantic_ai():
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart

    _, exporter = tracing()
    Agent.instrument_all()
    shop = Agent(f"anthropic:{MODEL}", instructions=SYSTEM, model_settings={"max_tokens": 300})

    @shop.tool_plain(name="find_order")
    def tool(order_id: str) -> dict:
        """Look up an order."""
        try:
            return find_order(order_id)
        except LookupError as error:
            raise ModelRetry(str(error)) from None

    asked, said = (message["content"] for message in HISTORY)
    history = [ModelRequest.user_text_prompt(asked), ModelResponse([TextPart(said)])]
    shop.run_sync(QUESTION, message_history=history)
    return as_otlp(exporter)


def anthropic_sdk():
    """The SDK's own spans, which hold no content."""
    import anthropic

    provider, exporter = tracing()
    with provider.get_tracer("shop").start_as_current_span("POST /chat"):
        agent(QUESTION, anthropic.Anthropic())
    return as_otlp(exporter)


def langfuse_sdk():
    from langfuse import Langfuse, observe
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    provider, exporter = tracing()
    AnthropicInstrumentor().instrument()
    with Sink() as sink:
        langfuse = Langfuse(public_key="pk", secret_key="sk", base_url=sink.url, tracer_provider=provider)
        tool = observe(find_order, as_type="tool")
        observe(lambda question: agent(question, client(), tool), name="support")(QUESTION)
        langfuse.shutdown()
    return as_otlp(exporter)


def langsmith():
    from langsmith import Client, traceable, tracing_context
    from langsmith.wrappers import wrap_anthropic

    with Sink() as sink:
        sender = Client(
            api_url=sink.url, api_key="key", auto_batch_tracing=False, omit_traced_runtime_info=True
        )
        tool, wrapped = traceable(run_type="tool")(find_order), wrap_anthropic(client())
        with tracing_context(enabled=True, client=sender, metadata={"thread_id": "s1"}):
            traceable(name="support")(lambda question: agent(question, wrapped, tool))(QUESTION)
    return [request.json for request in sink.requests if request.path.startswith("/runs")]


class Sink(StandIn):
    def handle(self, request):
        return Reply({})


def scrubbed(value):
    """Without tracebacks and runtime details, which describe the recording machine."""
    if isinstance(value, list):
        return [
            scrubbed(v) for v in value if not isinstance(v, dict) or v.get("key") not in _ABOUT_THE_MACHINE
        ]
    if isinstance(value, dict):
        return {key: scrubbed(v) for key, v in value.items() if key not in _ABOUT_THE_MACHINE}
    return value.split("\n\nTraceback")[0] if isinstance(value, str) else value


RECORDERS = (openinference, openllmetry, pydantic_ai, anthropic_sdk, langfuse_sdk, langsmith)

if __name__ == "__main__":
    if len(sys.argv) == 1:
        # Instrumentation is global, so each library gets a process.
        for recorder in RECORDERS:
            subprocess.run([sys.executable, "-m", __spec__.name, recorder.__name__], check=True)
    else:
        with Anthropic(model) as server:
            os.environ.update(server.env)
            records = globals()[sys.argv[1]]()
        lines = "".join(json.dumps(scrubbed(record)) + "\n" for record in records)
        (RECORDED / f"{sys.argv[1]}.jsonl").write_text(lines, encoding="utf-8")
