"""Sessions of Google's Agent Development Kit, as transcripts."""

from collections.abc import Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.values import (
    Record,
    first,
    folded,
    label,
    mapping,
    objects,
    token_counts,
    total,
    truthy,
)


def is_adk(record: Record) -> bool:
    row = folded(record)
    events = objects(row.get("events"))
    if not events:
        return row.keys() >= {"appname", "userid", "events"}
    return "author" in events[0] and ("appname" in row or "invocationid" in folded(events[0]))


def adk_sessions(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if not is_adk(record):
            raise SourceError("This is no ADK session: it has no events with authors. Check source.format.")
        row = folded(record)
        if events := _standing(objects(row.get("events"))):
            yield {
                "id": label(row, "id"),
                "session_id": label(row, "id"),
                "user_id": label(row, "userid"),
                "name": label(row, "appname"),
                "timestamp": events[0].get("timestamp"),
                "model": next(filter(None, (label(event, "modelversion") for event in events)), None),
                "usage": total(token_counts(event.get("usagemetadata")) for event in events),
                "metadata": mapping(row.get("state")),
                "messages": list(map(_message, events)),
            }


def _standing(raws: list[Record]) -> list[Record]:
    """The events with content, but for the pieces of a stream and what the user rewound."""
    events: list[Record] = []
    for event in map(folded, raws):
        if rewound := label(folded(mapping(event.get("actions"))), "rewindbeforeinvocationid"):
            places = (index for index, each in enumerate(events) if each.get("invocationid") == rewound)
            del events[next(places, len(events)) :]
        elif first(mapping(event.get("content")), "parts") and not truthy(event.get("partial")):
            events.append(event)
    return events


def _message(event: Record) -> Record:
    role = "user" if event.get("author") == "user" else "assistant"
    return {"role": role, "parts": mapping(event["content"])["parts"]}
