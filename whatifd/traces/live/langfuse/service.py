"""What Langfuse's current and older routes have in common."""

from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from whatifd.traces.formats.langfuse import EVALUATOR_ENVIRONMENTS, is_evaluators, scored_trace
from whatifd.traces.formats.values import Record, first, folded, label, mapping
from whatifd.traces.live.client import Client
from whatifd.traces.live.langfuse.client import API
from whatifd.traces.live.service import Row, Service

_EXPERIMENTS = ("langfuse-prompt-experiment", "sdk-experiment")


class Langfuse(Service):
    """Runs of experiments are left out too, unless their environment is wanted."""

    format = "langfuse"
    keeps_scores_apart = True
    takes_any_id = True

    def __init__(self, client: Client, wanted_environments: Collection[str]) -> None:
        super().__init__(client, f"Langfuse at {client.url}")
        self.wanted_environments = wanted_environments
        self.hidden = [*EVALUATOR_ENVIRONMENTS, *(e for e in _EXPERIMENTS if e not in wanted_environments)]

    def production(self, rows: list[Row]) -> list[Row]:
        places = ((row, label(row.record, "environment")) for row in rows)
        return [row for row, place in places if place not in self.hidden and not is_evaluators(place)]

    def score_values(self, row: Row) -> dict[str, Any]:
        name, value = label(row.record, "name"), row.record.get("value")
        return {name: value} if name and isinstance(value, int | float) else {}

    def link(self, row: Row) -> str | None:
        project = label(row.record, "projectId")
        return project and f"{self.client.url}/project/{quote(project)}/traces/{quote(row.trace_id, safe='')}"

    def page(self, route: str, **query: Any) -> tuple[list[Row], Record]:
        """A page's rows and its `meta`."""
        reply = self.client.get(f"{API}/{route}", **query)
        records = self.client.listed(reply.get("data"))
        rows = self.score_rows(records) if route.endswith("scores") else list(map(self.row_of, records))
        return rows, mapping(reply.get("meta"))

    def score_rows(self, scores: list[Record]) -> list[Row]:
        """Those that are about a trace, or about a part of one."""
        owners = ((scored_trace(folded(score)), score) for score in scores)
        return [self.row(owner, s.get("id"), s.get("timestamp"), s) for owner, s in owners if owner]

    def row_of(self, record: Record) -> Row:
        time = first(record, "startTime", "timestamp")
        return self.row(first(record, "traceId", "id"), record.get("id"), time, record)
