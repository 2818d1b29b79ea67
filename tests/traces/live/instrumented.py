"""Runs the scenario's agent under one tracer's own SDK, and has that SDK read the result back.

    python -m tests.traces.live.instrumented mlflow|datadog|braintrust

It runs in an environment with those SDKs, which reads the tracer's address from its usual variables. It makes
one trace on each of Anthropic's and OpenAI's APIs, and one of an evaluator, and prints what it read as JSON.
"""

import json
import os
import sys
import time
from types import SimpleNamespace

from tests.standins.provider import Call, Provider
from tests.traces.formats import record
from tests.traces.formats.scenario import ANSWER, HISTORY, MODEL, PREAMBLE, QUESTION, SCHEMA, SYSTEM

FUNCTION = {"name": "find_order", "description": "Look up an order.", "parameters": SCHEMA}


def model(asked):
    calls = [Call("find_order", {"order_id": order_id}) for order_id in ("A1", "B2")]
    return [PREAMBLE, *calls] if asked.user == QUESTION and not asked.results else ANSWER


def openai_agent(question, client, tool):
    messages = [{"role": "system", "content": SYSTEM}, *HISTORY, {"role": "user", "content": question}]
    tools = [{"type": "function", "function": FUNCTION}]
    while True:
        reply = client.chat.completions.create(model=MODEL, max_tokens=300, tools=tools, messages=messages[:])
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = record.run(tool, SimpleNamespace(input=json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result["content"]})


def agents():
    import openai

    return (record.agent, record.client()), (openai_agent, openai.OpenAI())


def judge(client):
    client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Grade this."}])
    return True


def mlflow():
    import mlflow
    from mlflow.genai.scorers import scorer

    mlflow.set_experiment("shop")
    mlflow.anthropic.autolog()
    mlflow.openai.autolog()
    tool = mlflow.trace(record.find_order, span_type="TOOL")
    for agent, client in agents():

        @mlflow.trace(span_type="AGENT")
        def support(question):
            facts = {"mlflow.trace.session": "s1", "plan": "pro"}
            mlflow.update_current_trace(tags={"team": "billing"}, metadata=facts)
            return agent(question, client, tool)  # noqa: B023

        support(QUESTION)
        mlflow.flush_trace_async_logging()
        trace = mlflow.get_trace(trace_id := mlflow.get_last_active_trace_id())
        first = mlflow.log_feedback(trace_id=trace_id, name="quality", value=0.1)
        mlflow.override_feedback(trace_id=trace_id, assessment_id=first.assessment_id, value=0.9)
        mlflow.log_feedback(trace_id=trace_id, name="tone", value="no", span_id=trace.data.spans[-1].span_id)
        mlflow.log_expectation(trace_id=trace_id, name="expected_response", value=ANSWER)
    os.environ["MLFLOW_GENAI_EVAL_ENABLE_SCORER_TRACING"] = "true"
    checked = scorer(lambda outputs: judge(client), name="checked")
    mlflow.genai.evaluate(data=mlflow.search_traces(return_type="list"), scorers=[checked])
    mlflow.flush_trace_async_logging()
    frame = mlflow.search_traces()
    found = {
        "traces": [json.loads(trace.to_json()) for trace in mlflow.search_traces(return_type="list")],
        "frame.csv": frame.to_csv(index=False),
        "frame.jsonl": frame.to_json(orient="records", lines=True, default_handler=str),
    }
    mlflow.set_experiment("busy")
    agent = mlflow.trace(lambda question: "answer")
    mlflow.genai.evaluate([{"inputs": {"question": "A test case"}}], [checked], predict_fn=agent)
    made = [_plain_trace(mlflow, number) for number in range(120)]
    mlflow.flush_trace_async_logging()
    for trace_id in made[7::10]:
        is_good = trace_id != made[37]
        for name, value in (
            ("quality", 0.9 * is_good),
            ("safe", is_good),
            ("judge", "yes" if is_good else "no"),
        ):
            mlflow.log_feedback(trace_id=trace_id, name=name, value=value)
    return found


def _plain_trace(mlflow, number):
    """One of five days' traffic, in which a word, a tool and a tag are each in one trace."""
    start = {"start_time_ns": time.time_ns() - (number + 1) * 3600 * 10**9}
    question = "My ostrich escaped" if number == 53 else f"question {number}"
    tags = {"vip": "true"} if number == 89 else None
    root = mlflow.start_span_no_context("chat", "AGENT", inputs=question, tags=tags, **start)
    if number == 71:
        mlflow.start_span_no_context("refund", "TOOL", parent_span=root, inputs={}, **start).end(
            outputs="done"
        )
    root.end(outputs="answer")
    return root.trace_id


def mlflow_replayed():
    """An agent that MLflow traces, as a replay runs it."""
    import mlflow

    mlflow.set_experiment("shop")
    mlflow.anthropic.autolog()
    assert mlflow.trace(lambda: record.agent(QUESTION, record.client()))() == ANSWER
    mlflow.flush_trace_async_logging()


def datadog():
    from datadog_api_client import ApiClient, Configuration
    from ddtrace.llmobs import LLMObs, decorators

    url = os.environ["DD_LLMOBS_OVERRIDE_ORIGIN"] = os.environ["DD_SITE"]
    LLMObs.enable(agentless_enabled=True, env="prod")
    tool = decorators.tool(record.find_order)
    for agent, client in agents():
        with LLMObs.agent(name="support", session_id="s1") as span:
            answer = agent(QUESTION, client, tool)
            facts = {"tags": {"team": "billing"}, "metadata": {"plan": "pro"}}
            LLMObs.annotate(input_data=QUESTION, output_data=answer, **facts)
        LLMObs.flush()
        LLMObs.submit_evaluation(
            span=LLMObs.export_span(span), label="quality", metric_type="score", value=0.9
        )
    with LLMObs.workflow(name="judge", ml_app="datadog-evaluations"):
        judge(client)
    LLMObs.flush()

    from datadog_api_client.v2.api.agent_observability_api import AgentObservabilityApi

    configuration = Configuration(host=url)
    configuration.unstable_operations["search_llm_obs_spans"] = True
    wanted = {"from": "2020-01-01T00:00:00Z", "to": "2100-01-01T00:00:00Z", "query": "@trace_id:*"}
    api, pages, page = AgentObservabilityApi(ApiClient(configuration)), [], {"limit": 4}
    while not pages or page.get("cursor"):
        asked = {"filter": wanted, "page": page, "sort": "-timestamp"}
        reply = api.search_llm_obs_spans({"data": {"type": "spans", "attributes": asked}})
        assert not reply._unparsed, "the reply does not fit the client's models"
        pages.append(reply.to_dict())
        page = {"limit": 4, "cursor": (pages[-1]["meta"].get("page") or {}).get("after")}
    return {"traces": pages}


def datadog_replayed():
    from ddtrace.llmobs import LLMObs, decorators

    os.environ["DD_LLMOBS_OVERRIDE_ORIGIN"] = os.environ["DD_SITE"]
    LLMObs.enable(agentless_enabled=True)
    assert decorators.agent(lambda: record.agent(QUESTION, record.client()))() == ANSWER
    LLMObs.flush()


def braintrust():
    import braintrust
    from braintrust.trace import SpanFetcher

    logger, roots = braintrust.init_logger(project="shop"), []
    tool = braintrust.traced(type="tool")(record.find_order)
    (first, anthropic), (second, openai) = agents()
    openai = braintrust.wrap_openai(openai)
    for agent, client in (first, braintrust.wrap_anthropic(anthropic)), (second, openai):
        facts = {"tags": ["team:billing"], "metadata": {"plan": "pro", "session_id": "s1"}}
        with logger.start_span(name="support", input={"question": QUESTION}, **facts) as span:
            span.log(output=agent(QUESTION, client, tool), expected=ANSWER)
            with span.start_span(name="judge", type="score", span_attributes={"purpose": "scorer"}) as scorer:
                scorer.log(scores={"quality": 0.9 * judge(openai)})
        roots.append(span.root_span_id)
    with logger.start_span(name="judge", type="score") as scorer:
        judge(openai)
    logger.flush()
    state, roots = logger.logging_state, [*roots, scorer.root_span_id]
    fetchers = (SpanFetcher("project_logs", logger.id, root, state, include_scorers=True) for root in roots)
    return {"traces": [row for fetcher in fetchers for row in fetcher.fetch(batch_size=3)]}


if __name__ == "__main__":
    with Provider(model) as provider:
        os.environ.update(provider.env)
        print(json.dumps(globals()[sys.argv[1]]()))
