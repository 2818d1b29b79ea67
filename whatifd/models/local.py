"""Sends requests through Inspect AI in this process."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.base.usercode import OUT_OF_CREDIT, fault_from, http_status, out_of_credit
from whatifd.models.call import Reply, Request
from whatifd.models.endings import CUT, REFUSED, TOO_LONG
from whatifd.models.loading import key_variable, load_model
from whatifd.models.refusals import stop_if_all_would_fail
from whatifd.models.route import Route

if TYPE_CHECKING:
    from inspect_ai.model import Model, ModelOutput
    from inspect_ai.tool import ToolInfo

# Inspect gives some HTTP errors as ordinary outputs too, with one of these reasons and the error as the text.
_BAD_ENDINGS = {"max_tokens": CUT, "model_length": TOO_LONG, "content_filter": REFUSED}


class LocalTransport:
    """One Inspect model for each name, with Inspect's own retries, queue and cache turned off."""

    def __init__(self) -> None:
        self._models: dict[str | Route, Model] = {}
        self._tools: dict[str, list[ToolInfo]] = {}
        self._loading = asyncio.Lock()

    async def check(self, model: str) -> None:
        await self._model(model)

    async def send(self, request: Request, timeout_s: float) -> Reply | Fault:
        model = await self._model(request.model, request.route)
        from inspect_ai.model import GenerateConfig
        from inspect_ai.tool import ToolFunction

        from whatifd.models.chat import from_inspect, has_cached_part, to_inspect, tool_info

        started, settings = time.monotonic(), dict(request.settings)
        choice = settings.pop("tool_choice", None)
        has_marks = request.cache_prefix or has_cached_part(request.messages[-1])
        try:
            if (key := digest(request.tools)) not in self._tools:
                self._tools[key] = [tool_info(tool) for tool in request.tools]
            async with asyncio.timeout(timeout_s):
                output = await model.generate(
                    to_inspect(request.messages, cache_prefix=request.cache_prefix),
                    tools=self._tools[key],
                    tool_choice=ToolFunction(name=choice["name"]) if isinstance(choice, dict) else choice,
                    config=GenerateConfig(**settings, cache_prompt=has_marks),
                )
        except TimeoutError:
            return Fault(kind="unknown", code="model_timeout", summary=f"no reply in {timeout_s:.3g} s")
        except Exception as error:
            return _fault(error, request)
        used = output.usage
        read, written = (
            (used.input_tokens_cache_read or 0, used.input_tokens_cache_write or 0) if used else (0, 0)
        )
        return Reply(
            message=from_inspect(output.message) if output.choices else {"role": "assistant", "content": ""},
            usage=Usage(
                model_calls=1,
                input_tokens=used.input_tokens + read + written if used else request.rough_tokens,
                output_tokens=used.output_tokens if used else 0,
            ),
            seconds=time.monotonic() - started,
            cache_read_tokens=read,
            cache_write_tokens=written,
            fault=_no_answer(output),
        )

    async def close(self) -> None:
        for model in self._models.values():
            with suppress(Exception):  # A client that fails to close must not cost the verdict.
                await model.api.aclose()

    def load(self, name: str, route: Route | None = None) -> "Model":
        if (key := route or name) not in self._models:
            self._models[key] = load_model(name, route)
        return self._models[key]

    async def _model(self, name: str, route: Route | None = None) -> "Model":
        if (key := route or name) not in self._models:
            async with self._loading:
                await asyncio.to_thread(self.load, name, route)
        return self._models[key]


def _no_answer(output: "ModelOutput") -> Fault | None:
    if not output.choices:
        return Fault(kind="unknown", code="model_error", summary="the reply held no message")
    if any(getattr(part, "refusal", False) for part in output.message.content_list):
        return REFUSED
    return _BAD_ENDINGS.get(output.stop_reason, REFUSED if output.error else None)


def _fault(error: Exception, request: Request) -> Fault:
    status, model, route = http_status(error), request.model, request.route
    provider = (route and urlsplit(route.base_url).hostname) or model.partition("/")[0]
    # Without a status the request was not refused, so the variant that made it is not to blame.
    fault = fault_from(error, code="model_error", kind="error" if status else "unknown")
    if status == 402 or fault.code == OUT_OF_CREDIT:
        raise out_of_credit(f"The {provider} account", f"HTTP {status}" if status else model) from None
    stop_if_all_would_fail(
        status,
        str(error),
        service=provider,
        model=model,
        key_env=route.key_env if route else key_variable(model),
    )
    return replace(fault, summary=f"HTTP {status}" if status else type(error.__cause__ or error).__name__)
