"""`whatifd schema`."""

import json

import click

from whatifd.base.record import Record
from whatifd.compare.result import CompareReport
from whatifd.config.schema import config_schema
from whatifd.history.records import RunRecord
from whatifd.impact.records import ImpactReport
from whatifd.result import Report

_RECORDS: dict[str, type[Record]] = {
    "report": Report,
    "impact": ImpactReport,
    "run": RunRecord,
    "compare": CompareReport,
}
KINDS = ["config", *_RECORDS]


@click.command("schema")
@click.argument("kind", type=click.Choice(KINDS), default="config")
def command(kind: str) -> None:
    """Print the JSON Schema of the config, a report, an impact report, a run record or a comparison."""
    schema = config_schema() if kind == "config" else _RECORDS[kind].model_json_schema()
    click.echo(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2))
