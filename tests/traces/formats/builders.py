"""Small records in tracers' shapes."""

QUESTION, ANSWER = "Where is order 7?", "It was sent."
USER = {"role": "user", "content": QUESTION}
SAID = {"role": "assistant", "content": ANSWER}
CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 7}'}}
ASKS = {"role": "assistant", "content": None, "tool_calls": [CALL]}
TOOL = {"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}
LOOP = [("user", QUESTION), ("assistant", "lookup"), ("tool", "sent"), ("assistant", ANSWER)]


def outline(trace):
    """Each message's role, with its text or else the tools that it calls."""
    return [
        (m["role"], " ".join(c["function"]["name"] for c in m.get("tool_calls", ())) or m["content"])
        for m in trace.conversation
    ]


def completion(message=SAID):
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message}]}


def step(kind, asked=None, said=None, **fields):
    return {"type": kind, "input": asked, "output": said, **fields}


def langfuse(*steps, **fields):
    observations = [
        {"id": f"o{n}", "traceId": "t", "startTime": f"2027-01-01T09:00:0{n}Z", **each}
        for n, each in enumerate(steps)
    ]
    return {"id": "t", "timestamp": "2027-01-01T09:00:00Z", "observations": observations, **fields}


def span(attributes, number=1, trace="a", **fields):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    start = str(1798794000 * 10**9 + number * 10**6)
    return {
        "traceId": trace,
        "spanId": f"s{number}",
        "startTimeUnixNano": start,
        "attributes": pairs,
        **fields,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def inference(messages, first=0, answer=ANSWER):
    """A model call's attributes under OpenInference."""
    found = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}
    for number, message in enumerate(messages, first):
        found |= {f"llm.input_messages.{number}.message.{key}": value for key, value in message.items()}
    reply = "llm.output_messages.0.message"
    return found | {f"{reply}.role": "assistant", f"{reply}.content": answer}
