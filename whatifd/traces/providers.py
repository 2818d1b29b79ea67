"""Sources that are the user's own Python callables."""

import inspect
import json
from collections.abc import AsyncIterable
from typing import Any

import msgspec

from whatifd.base.usercode import describe, load_object
from whatifd.config import Config
from whatifd.errors import SourceError
from whatifd.traces import formats
from whatifd.traces.files import read_records
from whatifd.traces.json_text import json_value
from whatifd.traces.messages import parse_structure
from whatifd.traces.native import NativeReader
from whatifd.traces.records import Placed
from whatifd.traces.stream import HeldStream
from whatifd.traces.trace import Trace


def provided_stream(config: Config) -> HeldStream:
    """Call `source.traces_provider` or `source.spans_provider` once, and hold what it gives."""
    source = config.source
    key = "source.spans_provider" if source.spans_provider else "source.traces_provider"
    reference = source.spans_provider or source.traces_provider or ""
    provider = load_object(reference, folders=config.folders, key=key)
    try:
        items = [_plain(item) for item in _collect(provider())]
    except (Exception, SystemExit) as error:
        raise SourceError(
            f"{key}: {reference} raised {describe(error)}. It is called with no arguments and must return "
            "or yield its items; call it yourself to see the whole error."
        ) from error
    groups: dict[str, list[Placed]] = {}
    for number, item in enumerate(items, 1):
        place = f"{reference}, item {number}"
        if not isinstance(item, dict):
            raise SourceError(f"{place}: this is a {type(item).__name__}. Yield one dict for each item.")
        format_name = source.format or formats.detect(item) if source.spans_provider else "native"
        # A span with no sign of a format, such as an HTTP call, is still part of its trace.
        groups.setdefault(format_name or "", []).append((place, item))
    if unknown := groups.pop("", None):
        if not groups:
            raise SourceError(f"{unknown[0][0]}: this is not a span in a known format. Set source.format.")
        next(iter(groups.values())).extend(unknown)
    reader = NativeReader(source.fields)
    placed = [pair for name, records in groups.items() for pair in read_records(name, records, reader)]
    if placed:
        reader.check_mapping()
    return HeldStream(reference, ", ".join(groups), placed)


def _collect(result: Any) -> list[Any]:
    if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:  # The caller's thread may already run a loop.
            result = thread.submit(asyncio.run, _awaited(result)).result()
    if hasattr(result, "to_json") and hasattr(result, "columns"):  # A pandas data frame.
        frame = result.reset_index(drop=result.index.name in (None, *result.columns))
        result = parse_structure(frame.to_json(orient="records", date_format="iso", date_unit="us"))
    return list(result)


async def _awaited(result: Any) -> Any:
    return [item async for item in result] if isinstance(result, AsyncIterable) else await result


def _plain(item: Any) -> Any:
    if isinstance(item, Trace):
        item = msgspec.to_builtins(item, enc_hook=str, str_keys=True)
        del item["cohort"]
    elif hasattr(item, "model_dump"):
        item = item.model_dump(mode="json")
    elif hasattr(item, "to_json"):  # An OpenTelemetry SDK span.
        item = parse_structure(item.to_json())
    return json_value(json.dumps(item, default=str, skipkeys=True))
