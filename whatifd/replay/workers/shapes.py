"""Telling a runner from a plain function of the user's message, and what a runner does with its arguments."""

import dis
import inspect
from collections.abc import Callable
from typing import Any


def takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * arguments)
    except (TypeError, ValueError):
        return False
    return True


def is_plain(function: Callable[..., Any]) -> bool:
    """Where a function could be either, as `answer(message, user=None, language="en")`, its names tell."""
    if not (takes(function, 1) and takes(function, 3)):
        return takes(function, 1)
    parameters = list(inspect.signature(function).parameters.values())
    is_a_runners = any(p.name in ("trace_input", "tool_cache") for p in parameters)
    is_defaulted = all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters[1:])
    return is_defaulted and not is_a_runners and parameters[0].kind is not parameters[0].VAR_POSITIONAL


def may_look_up(runner: Callable[..., Any]) -> bool:
    """False only for a runner whose code never names its third parameter."""
    function = inspect.unwrap(runner)
    if not inspect.isfunction(function) or function.__code__.co_argcount < 3:
        return True
    code = function.__code__
    named = (
        each.argval if isinstance(each.argval, tuple) else [each.argval]
        for each in dis.get_instructions(code)
    )
    return any(name in (code.co_varnames[2], "locals") for names in named for name in names)
