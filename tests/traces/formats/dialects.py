"""The scenario's last request in each dialect, written from the providers' references."""

import json

from tests.traces.formats.scenario import ERROR, HISTORY, ORDER, PREAMBLE, QUESTION, SCHEMA, SYSTEM

CALLS = [("c1", {"order_id": "A1"}), ("c2", {"order_id": "B2"})]
NAME = "find_order"
OPENING = [{"role": "system", "content": SYSTEM}, *HISTORY, {"role": "user", "content": QUESTION}]
TOOL = {"type": "function", "function": {"name": NAME, "description": "Look it up.", "parameters": SCHEMA}}
ASKING = {
    "role": "assistant",
    "content": PREAMBLE,
    "tool_calls": [
        {"id": id, "type": "function", "function": {"name": NAME, "arguments": json.dumps(args)}}
        for id, args in CALLS
    ],
}
OPENAI = [
    *OPENING,
    ASKING,
    {"role": "tool", "tool_call_id": "c1", "content": json.dumps(ORDER)},
    {"role": "tool", "tool_call_id": "c2", "content": ERROR, "is_error": True},
]


def _parts(asking, results, *, role="user", key="content"):
    return [*OPENING, {"role": "assistant", key: asking}, {"role": role, key: results}]


def _serialized(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", kind], "kwargs": fields}


DIALECTS = {
    "openai": OPENAI,
    "anthropic": _parts(
        [
            {"type": "thinking", "thinking": "Hm.", "signature": "x"},
            *({"type": "tool_use", "id": id, "name": NAME, "input": args} for id, args in CALLS),
        ],
        [
            {"type": "tool_result", "tool_use_id": "c2", "content": ERROR, "is_error": True},
            {
                "type": "tool_result",
                "tool_use_id": "c1",
                "content": [{"type": "text", "text": json.dumps(ORDER)}],
            },
        ],
    ),
    "responses": [
        *OPENING,
        {"type": "reasoning", "id": "rs_1", "summary": []},
        *(
            {
                "type": "function_call",
                "id": f"fc_{id}",
                "call_id": id,
                "name": NAME,
                "arguments": json.dumps(args),
            }
            for id, args in CALLS
        ),
        {"type": "function_call_output", "call_id": "c1", "output": json.dumps(ORDER)},
        {"type": "function_call_output", "call_id": "c2", "output": ERROR, "status": "error"},
    ],
    "bedrock": _parts(
        [{"toolUse": {"toolUseId": id, "name": NAME, "input": args}} for id, args in CALLS],
        [
            {"toolResult": {"toolUseId": "c1", "content": [{"json": ORDER}]}},
            {"toolResult": {"toolUseId": "c2", "content": [{"text": ERROR}], "status": "error"}},
        ],
    ),
    "gemini": _parts(
        [{"text": "Hm.", "thought": True}, *({"functionCall": {"name": NAME, "args": a}} for _, a in CALLS)],
        [
            {"functionResponse": {"name": NAME, "response": ORDER}},
            {"functionResponse": {"name": NAME, "response": {"error": ERROR}}},
        ],
        key="parts",
    ),
    "vercel": _parts(
        [{"type": "tool-call", "toolCallId": id, "toolName": NAME, "input": args} for id, args in CALLS],
        [
            {"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": ORDER}},
            {"type": "tool-result", "toolCallId": "c2", "output": {"type": "error-text", "value": ERROR}},
        ],
        role="tool",
    ),
    "langchain": [
        _serialized("SystemMessage", content=SYSTEM),
        ["human", HISTORY[0]["content"]],
        {"type": "ai", "data": {"content": HISTORY[1]["content"]}},
        {"type": "human", "content": QUESTION},
        _serialized(
            "AIMessage", content="", tool_calls=[{"name": NAME, "args": a, "id": i} for i, a in CALLS]
        ),
        _serialized("ToolMessage", content=json.dumps(ORDER), tool_call_id="c1"),
        _serialized("ToolMessage", content=ERROR, tool_call_id="c2", status="error"),
    ],
}
