"""The input and output files of OpenAI's and Anthropic's batch APIs, joined into logged requests."""

from collections.abc import Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.columns import snake_cased
from whatifd.traces.formats.damage import json_fault
from whatifd.traces.formats.values import Record, dig, first, label, mapping

_NO_REQUEST = "its request is not among the files; read the batch's input file with its output file"


def is_batch(record: Record) -> bool:
    record = snake_cased(record)
    return "custom_id" in record and (_is_request(record) or _is_result(record))


def _is_request(record: Record) -> bool:
    return bool(mapping(first(record, "body", "params", "request")))


def _is_result(record: Record) -> bool:
    if record.keys() & {"input", "messages"}:
        return False
    is_openai = "status_code" in mapping(record.get("response")) or record.keys() >= {"response", "error"}
    return is_openai or "type" in mapping(record.get("result"))


def batch_logs(records: Iterable[Record]) -> Iterator[Record]:
    requests: dict[str, list[Record]] = {}
    results: dict[str, Record] = {}
    for record in map(snake_cased, records):
        if not is_batch(record) or (name := label(record, "custom_id")) is None:
            raise SourceError("This is no request or result of a batch, by custom_id. Check source.format.")
        if _is_request(record):
            alike = requests.setdefault(name, [])
            alike += [] if record in alike else [record]
        # A request that failed may have been sent again.
        elif name not in results or not _response(results[name]):
            results[name] = record
        elif _response(record) not in (None, _response(results[name])):
            raise SourceError("Two results have this custom_id. Read one batch at a time.")
        if name in results and len(requests.get(name, ())) > 1:
            raise SourceError("Two requests have this custom_id, so its result fits neither. Read one batch.")
    for name, alike in requests.items():
        result = results.pop(name, None)
        outcome: Record = {"response": _response(result)} if result else {}
        if result and (fault := json_fault(first(result, "response", "result"))):
            outcome = {"unreplayable": fault}
        yield from (request | outcome for request in alike)
    for name in results:
        yield {"custom_id": name, "messages": [], "unreplayable": _NO_REQUEST}


def _response(result: Record) -> Record | None:
    body = mapping(dig(result, "response", "body") or dig(result, "result", "message"))
    return None if body.get("error") else body or None
