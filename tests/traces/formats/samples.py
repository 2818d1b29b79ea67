"""One tool loop, as each kind of log, session and export records it."""

import json

from tests.traces.formats.builders import ANSWER, ASKS, QUESTION, SAID, TOOL, USER, completion

TIME = "2027-01-01T09:00:00Z"
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "sent"}
ORDER = {"order": 7}


def litellm(name, messages, said, **fields):
    return {
        "id": name,
        "trace_id": name,
        "call_type": "acompletion",
        "model": "m",
        "startTime": 1798794000.0,
        "messages": messages,
        "response": completion(said),
        "model_parameters": {"temperature": 0.2, "tools": [TOOL]},
        "metadata": {"user_api_key_hash": "secret", "requester_metadata": {"plan": "gold"}},
        **fields,
    }


def bedrock(name, body, response, model="m"):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": TIME,
        "requestId": name,
        "operation": "Converse",
        "modelId": model,
        "input": {"inputBodyJson": body},
        "output": {"outputBodyJson": response},
    }


def converse():
    use = {"toolUseId": "c1", "name": "lookup"}
    asked = [{"role": "user", "content": [{"text": QUESTION}]}]
    asks = {"role": "assistant", "content": [{"toolUse": use | {"input": ORDER}}]}
    result = {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "sent"}]}}]}
    tools = {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": {"type": "object"}}}}]}
    body = {"toolConfig": tools, "inferenceConfig": {"temperature": 0.2}}
    stream = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": use}}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": json.dumps(ORDER)}}}},
    ]
    said = {
        "output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}},
        "stopReason": "end_turn",
    }
    return [
        bedrock("r1", body | {"messages": asked}, stream),
        bedrock("r2", body | {"messages": [*asked, asks, result]}, said),
    ]


def batch(name="b1", messages=(USER, ASKS, RESULT)):
    body = {"model": "m", "messages": list(messages), "tools": [TOOL], "temperature": 0.2}
    return [
        {"id": "r", "custom_id": name, "response": {"status_code": 200, "body": completion()}, "error": None},
        {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body},
    ]


def line(name, parent, role, content, reply=None, **fields):
    message = {"role": role, "content": content} | ({"id": reply, "model": "m"} if reply else {})
    ids = {"sessionId": "s", "uuid": name, "parentUuid": parent}
    return {"type": role, **ids, "timestamp": TIME, "message": message, **fields}


def claude_code():
    return [
        {"type": "summary", "summary": "An order is found", "leafUuid": "6"},
        line("1", None, "user", "Caveat: local commands follow.", isMeta=True),
        line("2", "1", "user", "<command-name>/clear</command-name>"),
        line("3", "2", "user", QUESTION),
        line("4", "3", "assistant", [{"type": "thinking", "thinking": "Hm.", "signature": "x"}], "m1"),
        line(
            "5", "4", "assistant", [{"type": "tool_use", "id": "c1", "name": "lookup", "input": ORDER}], "m1"
        ),
        line("6", "5", "user", [{"type": "tool_result", "tool_use_id": "c1", "content": "sent"}]),
        line("7", "6", "assistant", [{"type": "text", "text": ANSWER}], "m2"),
    ]


def event(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def item(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return event("response_item", type="message", role=role, content=[{"type": kind, "text": text}])


def codex():
    return [
        event("session_meta", id="s", timestamp=TIME, base_instructions={"text": "Be brief."}),
        item("user", "<environment_context>\n<cwd>/app</cwd>\n</environment_context>"),
        event("turn_context", model="m", effort="low"),
        item("user", QUESTION),
        event("event_msg", type="user_message", message=QUESTION),
        event("response_item", type="reasoning", summary=[], encrypted_content="x"),
        event(
            "response_item", type="function_call", name="lookup", arguments=json.dumps(ORDER), call_id="c1"
        ),
        event("response_item", type="function_call_output", call_id="c1", output="sent"),
        event("event_msg", type="agent_message", message=ANSWER),
        item("assistant", ANSWER),
    ]


def adk():
    def happened(author, part, **fields):
        return {
            "author": author,
            "invocationId": "i",
            "timestamp": 1798794000.0,
            "content": {"parts": [part]},
            **fields,
        }

    events = [
        happened("user", {"text": QUESTION}),
        happened("shop", {"functionCall": {"id": "c1", "name": "lookup", "args": ORDER}}, modelVersion="m"),
        happened("shop", {"functionResponse": {"id": "c1", "name": "lookup", "response": "sent"}}),
        happened("shop", {"text": "It was"}, partial=True),
        happened("shop", {"text": ANSWER}),
    ]
    return [{"id": "s", "appName": "shop", "userId": "u", "events": events}]


def sharegpt():
    turns = [
        ("human", QUESTION),
        ("function_call", json.dumps({"name": "lookup", "arguments": ORDER})),
        ("observation", "sent"),
        ("gpt", ANSWER),
    ]
    said = [{"from": role, "value": text} for role, text in turns]
    return [{"id": "s", "model": "m", "conversations": said, "tools": json.dumps([TOOL["function"]])}]


def opik():
    def span(number, kind, asked, said, **fields):
        ids = {"id": f"s{number}", "trace_id": "t", "parent_span_id": None}
        return {
            **ids,
            "type": kind,
            "start_time": f"2027-01-01 09:00:0{number}+00:00",
            "input": asked,
            "output": said,
            **fields,
        }

    call = {"model": "m", "metadata": {"created_from": "openai", "temperature": 0.2, "tools": [TOOL]}}
    trace = {"id": "t", "start_time": TIME, "input": {"question": QUESTION}, "output": {"output": ANSWER}}
    spans = [
        span(1, "llm", {"messages": [USER]}, completion(ASKS), **call),
        span(2, "tool", ORDER, {"output": "sent"}, name="lookup"),
        span(3, "llm", {"messages": [USER, ASKS, RESULT]}, completion(), **call),
    ]
    return [trace | {"feedback_scores": [{"name": "quality", "value": 0.5}]}, *spans]


SAMPLES = {
    "litellm": [litellm("r1", [USER], ASKS), litellm("r2", [USER, ASKS, RESULT], SAID)],
    "bedrock": converse(),
    "batch": batch(),
    "claude-code": claude_code(),
    "codex": codex(),
    "adk": adk(),
    "sharegpt": sharegpt(),
    "openai": [{"task_id": 3, "trial": 1, "reward": 1, "model": "m", "traj": [USER, ASKS, RESULT, SAID]}],
    "opik": opik(),
}
