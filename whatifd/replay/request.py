"""The request that the builtin runner sends for a case."""

from whatifd.errors import ConfigError
from whatifd.models.call import Request
from whatifd.models.names import inspect_name
from whatifd.replay.case import Case
from whatifd.replay.cases import recorded_request, system_texts
from whatifd.replay.parameters import DEFAULT_MAX_TOKENS, PARAMETERS, usable_parameters
from whatifd.replay.variant import Edits, UnreplayableError, Variant
from whatifd.traces.messages import SYSTEM_ROLES
from whatifd.traces.trace import Message


def request_for(case: Case, variant: Variant) -> Request:
    """Raises `UnreplayableError` for a case that lacks a model or its tools' definitions."""
    settings = variant.settings(case)
    names = (settings.model, case.trace.model, variant.original.spare_model)
    model = next(filter(None, (inspect_name(name) for name in names if name)), None)
    if model is None:
        recorded = (
            f"the provider of {case.trace.model} is unknown" if case.trace.model else "it names no model"
        )
        raise UnreplayableError(f"{recorded}; set target.model to provider/model")
    if case.recorded_calls and not variant.original.tools(case):
        raise UnreplayableError("it calls tools but has no tool definitions; set target.tools_file")
    parameters = usable_parameters(case.trace.model_parameters, model) | usable_parameters(
        settings.overrides, model
    )
    return Request(
        model=model,
        messages=_messages(case, variant.edits, settings.system_prompt),
        tools=variant.tools(case),
        settings={"max_tokens": DEFAULT_MAX_TOKENS} | parameters,
    )


def _messages(case: Case, edits: Edits, prompt: str | None) -> list[Message]:
    recorded, texts = recorded_request(case), system_texts(case)
    if not texts:
        recorded, texts = [{"role": "system"}, *recorded], [""]
    sent = iter([texts[0] if prompt is None else prompt, *(edits.edited(text)[0] for text in texts[1:])])
    messages = []
    for message in recorded:
        if message.get("role") not in SYSTEM_ROLES:
            messages.append(message)
        elif text := next(sent):
            messages.append({"role": "system", "content": text})
    return messages


def check_builtin_settings(variant: Variant) -> None:
    """Refuse names and parameters that the builtin runner would have to pass over."""
    problems, edits, original = [], variant.edits, variant.original
    for key, model, overrides in (
        ("target", original.spare_model, {}),
        ("change", edits.model, edits.overrides),
        ("control", original.model, original.overrides),
    ):
        if model and not inspect_name(model):
            problems.append(f"{key}.model: the provider of {model!r} is unknown. Write provider/model.")
        for name, value in overrides.items():
            if not usable_parameters({name: value}, ""):
                problems.append(
                    f"{key}.overrides.{name}: the builtin runner cannot send this. "
                    f"It takes {', '.join(PARAMETERS)}."
                )
    if problems:
        raise ConfigError("\n".join(problems))
