"""Requests that force a tool call: for a structured answer, or only to start the turn with one."""

from whatifd.contract import ToolSpan
from whatifd.models.apis.api import Json
from whatifd.replay.case import Case
from whatifd.traces.messages import parse_structure, turn_bounds

_CHOICE_KEYS = ("tool_choice", "function_call")


def is_forced(body: Json) -> bool:
    choice = next((body[key] for key in _CHOICE_KEYS if key in body), "auto")
    kind = choice.get("mode") or choice.get("type") if isinstance(choice, dict) else choice
    return kind not in ("auto", "none", "allowed_tools")


def released(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in _CHOICE_KEYS}


def answer_tools(case: Case) -> set[str]:
    """The tools that the recorded turn may have answered through. Nothing ran them, so they have no result.

    A log ends with such a call. A tracer has its arguments as the answer.
    """
    last = (case.later_steps or [case])[-1].trace
    ran = {call.name for call in case.recorded_calls if call.output is not None}
    if case.recorded_calls and case.recorded_calls[-1].output is None and not ends_in_words(case):
        return {case.recorded_calls[-1].name} - ran if is_forced(last.model_parameters) else set()
    answer = parse_structure(case.recorded.text) if case.recorded else None
    if not (answer and isinstance(answer, dict)):
        return set()
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in last.tools}
    return {
        name
        for name, schema in schemas.items()
        if set(schema.get("required") or ()) <= answer.keys() <= set(schema.get("properties") or ())
    } - ran


def ends_in_words(case: Case) -> bool:
    """Whether the recorded turn's last message is the agent's text, which a forced model cannot write."""
    messages = case.trace.conversation
    last = messages[turn_bounds(case.trace)[case.turn][1] - 1]
    return last.get("role") == "assistant" and not last.get("tool_calls")


def answer_among(calls: list[ToolSpan], case: Case) -> ToolSpan | None:
    names = answer_tools(case)
    return next((call for call in calls if call.name in names), None)
