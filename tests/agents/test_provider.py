"""The stand-in that the other tests trust, against the providers' own SDKs."""

import anthropic
import openai
import pytest

from tests.standins.provider import KEY, Call, Provider

ASK = {"role": "user", "content": "A7"}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


def model(asked):
    if not asked.results:
        return ["Looking.", Call(asked.tools[0], {"id": asked.user})]
    (result,) = asked.results
    return f"{asked.system} {result.call.arguments['id']} is {result.text}"


def chat(url, streamed, said):
    """Returns the reply's text, the reply as messages, and the results of its calls. So do the next two."""
    api = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions
    tools = [{"type": "function", "function": {"name": "order", "parameters": SCHEMA, "strict": True}}]
    request = {"model": "m", "messages": [{"role": "developer", "content": "Order"}, *said], "tools": tools}
    if streamed:
        with api.stream(**request) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = api.create(**request).choices[0].message
    results = [{"role": "tool", "tool_call_id": c.id, "content": "late"} for c in message.tool_calls or []]
    return message.content, [message.to_dict()], results


def responses(url, streamed, said):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY).responses
    tools = [{"type": "function", "name": "order", "parameters": SCHEMA}]
    request = {"model": "m", "instructions": "Order", "input": said, "tools": tools}
    if streamed:
        with api.stream(**request) as stream:
            reply = stream.get_final_response()
    else:
        reply = api.create(**request)
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "late"} for c in reply.output[1:]
    ]
    return reply.output_text, [item.to_dict(warnings=False) for item in reply.output], results


def messages(url, streamed, said):
    api = anthropic.Anthropic(base_url=url, api_key=KEY).messages
    tools = [{"name": "order", "input_schema": SCHEMA}]
    request = {"model": "m", "max_tokens": 9, "system": "Order", "messages": said, "tools": tools}
    if streamed:
        with api.stream(**request) as stream:
            blocks = stream.get_final_message().content
    else:
        blocks = api.create(**request).content
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "late"} for use in blocks[1:]]
    return blocks[0].text, [{"role": "assistant", "content": blocks}], [{"role": "user", "content": results}]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("ask", [chat, responses, messages])
def test_an_sdk_runs_a_tool_loop_and_unpaired_calls_are_refused(ask, streamed):
    with Provider(model) as provider:
        text, calls, results = ask(provider.url, streamed, [ASK])
        assert text == "Looking."
        assert ask(provider.url, streamed, [ASK, *calls, *results])[0] == "Order A7 is late"
        for unpaired in ([ASK, *calls, ASK], [ASK, *results]):
            with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="found for the"):
                ask(provider.url, streamed, unpaired)
