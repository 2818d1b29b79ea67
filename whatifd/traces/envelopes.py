"""The input and output of a plain record, which may be a whole request and its response."""

import re
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.application import QUESTION_KEYS
from whatifd.traces.formats.damage import envelope_fault, text_fault, unknown_shape
from whatifd.traces.formats.listed import list_key
from whatifd.traces.formats.messages import calls_fault, give_ids, is_message, normalize_messages
from whatifd.traces.formats.parts import is_part
from whatifd.traces.formats.payloads import is_response, read_reply, read_request
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.tools import split_tools
from whatifd.traces.formats.values import blank, decode_repr, label, mapping, token_counts
from whatifd.traces.messages import as_text, system_prompt_of, text_of
from whatifd.traces.trace import Message, Trace

_REQUEST_SIGNS = {"model", "system", "instructions", "system_prompt"}


def read_input(trace: Trace, asked: Any, path: str, *, is_mapped: bool) -> None:
    """Give a trace without messages its input. Text stays text, and so does an object that `is_mapped`."""
    value = opened(asked)
    if isinstance(value, str) and (fault := (envelope_fault if is_mapped else text_fault)(value)):
        trace.unreplayable = trace.unreplayable or fault
    elif isinstance(value, dict | list) and (messages := _request(trace, value, path, is_mapped)):
        trace.messages = messages
    elif is_mapped or not isinstance(asked, dict | list):
        trace.input = as_text(asked)
    elif question := _only_question(asked):
        trace.input = question
    elif not blank(asked):
        trace.unreplayable = trace.unreplayable or unknown_shape("input", path, asked)


def read_output(trace: Trace, said: Any, path: str, *, is_mapped: bool) -> None:
    """A response gives its messages. Any other JSON is the answer itself."""
    value = opened(said)
    if isinstance(value, str) and (fault := (envelope_fault if is_mapped else text_fault)(value)):
        trace.unreplayable = trace.unreplayable or fault
    reply = read_reply(value) if is_response(value) else None
    if reply is None or (is_mapped and not reply.structured):
        trace.output = as_text(said)
        if trace.messages and trace.messages[-1]["role"] != "assistant":
            trace.messages.append({"role": "assistant", "content": trace.output})
    elif not reply.structured:
        trace.unreplayable = trace.unreplayable or unknown_shape("output", path, value)
    elif trace.conversation and trace.conversation[-1]["role"] != "assistant":
        # An agent's final state repeats what it was asked.
        asked = max((n for n, message in enumerate(reply.messages) if message["role"] == "user"), default=-1)
        trace.messages = [*trace.conversation, *reply.messages[asked + 1 :]]
        give_ids(trace.messages)
        trace.model = trace.model or label(mapping(value), "model")
        trace.usage = trace.usage or token_counts(mapping(value).get("usage"))


def read_list_beside(trace: Trace, keys: list[str]) -> None:
    """A list of messages under another of the record's keys is the input's history, or its conversation."""
    others = {key: trace.metadata[key] for key in keys if key in trace.metadata}
    if trace.messages or trace.input is None or not (key := list_key(others)):
        return
    if re.search("expected|reference|gold|ideal|example|shot|judge|grade|eval", key, re.I):
        return
    listed = read_request(trace.metadata[key])
    asked = [text_of(message).strip() for message in listed.messages if message["role"] == "user"]
    if re.search("history|previous|prior|context", key, re.I):
        history = listed.messages
        if history and history[-1]["role"] == "user" and asked[-1] == trace.input.strip():
            history = history[:-1]
        trace.messages, trace.history_length = [*history, *trace.conversation], len(history)
    elif trace.input.strip() in asked:
        trace.messages = listed.messages
    elif not re.search("conversation|dialog|transcript|traj|turns|thread|chat", key, re.I):
        return  # Any other key is metadata.
    elif any(trace.input.strip() in text for text in asked):
        trace.messages = listed.messages
    else:
        trace.unreplayable = trace.unreplayable or (
            "it has an input and a list of other messages; name the one to replay with source.fields, as "
            f"{{input: KEY}} or {{messages: {key if key.isidentifier() else 'KEY'}}}"
        )
    trace.unreplayable = trace.unreplayable or listed.fault
    give_ids(trace.messages)


def opened(value: Any) -> Any:
    """The object or the list that text spells out, in JSON or as Python prints it."""
    return decode_repr(value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def _request(trace: Trace, value: dict[str, Any] | list[Any], path: str, is_mapped: bool) -> list[Message]:
    """The messages of a conversation or a request's body, whose other fields go to the trace."""
    body = mapping(value)
    listed = body.get("messages") if body else value
    if isinstance(listed, list) and listed and all(isinstance(m, dict) and "role" in m for m in listed):
        try:
            messages = normalize_messages(listed)
        except SourceError:
            raise SourceError(f"{path} should be a list of messages that each have a known role.") from None
        request = read_request({**body, "messages": []})
        request.fault = request.fault or calls_fault(listed)
    else:
        request = read_request(value)
        is_parts = isinstance(value, list) and all(map(is_part, value))
        is_call = bool(body.keys() & _REQUEST_SIGNS and body.keys() & {"prompt", "input", "contents"})
        if (request.fault and is_mapped) or not (request.structured or is_parts or is_call):
            return []
        messages = request.messages
        give_ids(messages)
    trace.unreplayable = trace.unreplayable or request.fault
    if messages and body and not is_message(body):
        messages = [*request.system, *messages] if system_prompt_of(messages) is None else messages
        tools, provider_tools = split_tools(request.tools)
        trace.tools, trace.provider_tools = trace.tools or tools, trace.provider_tools or provider_tools
        trace.model = trace.model or label(body, "model") or label(mapping(body.get("model")), "modelId")
        trace.model_parameters = trace.model_parameters or model_parameters(body)
    return messages


def _only_question(value: Any) -> str | None:
    """The text of an object that has nothing else. With more, the question alone would be another request."""
    filled = [(key, item) for key, item in mapping(value).items() if not blank(item)]
    if len(filled) == 1 and filled[0][0] in (*QUESTION_KEYS, "content") and isinstance(filled[0][1], str):
        return filled[0][1]
    return None
