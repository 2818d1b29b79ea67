"""Writing scores back to Langfuse."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from whatifd.base.hashing import digest
from whatifd.errors import SourceError
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client
from whatifd.traces.live.langfuse.client import API, connect
from whatifd.traces.live.langfuse.routes import Routes
from whatifd.traces.live.service import IDS_PER_REQUEST, iso

_BATCH = 500


def write_scores(scores: Sequence[tuple[str, str, float]], *, key: str, timestamp: datetime) -> None:
    """Write each (trace id, name, value). Written again under the same `key`, a score replaces itself.

    Names that start with `whatifd` are never taken for the score that filters read.
    """
    bodies = [
        {
            "id": digest(key, trace_id, name),
            "traceId": trace_id,
            "name": name,
            "value": float(value),
            "dataType": "NUMERIC",
            "timestamp": iso(timestamp),
        }
        for trace_id, name, value in scores
    ]
    client = connect()
    _keep_first_times(client, bodies)
    rejected = sum(_send(client, bodies[start : start + _BATCH]) for start in range(0, len(bodies), _BATCH))
    if rejected:
        raise SourceError(
            f"Langfuse at {client.url} rejected {rejected} of {len(bodies)} scores. Check that no score "
            "config of the same name forbids their values."
        )


def _keep_first_times(client: Client, bodies: list[dict[str, Any]]) -> None:
    """Langfuse replaces a score only if its id and its timestamp are both the same."""
    for start in range(0, len(bodies), IDS_PER_REQUEST):
        by_id = {body["id"]: body for body in bodies[start : start + IDS_PER_REQUEST]}
        try:
            earlier = Routes(client).scores_by_id(list(by_id))
        except SourceRequestError as error:
            if error.status in (404, 501):  # Langfuse v3 lacks this route.
                return
            raise
        for score in earlier:
            if score.id in by_id:
                by_id[score.id]["timestamp"] = score.record["timestamp"]


def _send(client: Client, bodies: list[dict[str, Any]]) -> int:
    """How many scores were rejected."""
    try:
        return int(client.post(f"{API}/scores", bodies).get("rejected", 0))
    except SourceRequestError as error:
        if error.status != 400:
            raise
    for body in bodies:  # An older server takes one score to a request.
        client.post(f"{API}/scores", body)
    return 0
