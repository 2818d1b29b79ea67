"""A log of a request and its response, with no address or headers to name the API."""

import json

import pytest


@pytest.mark.parametrize(
    ("name", "path"), [("response-format", "/chat/completions"), ("provider-tools", "/messages")]
)
def test_a_format_and_a_providers_tools_are_sent_as_recorded(bench, shared_data, name, path):
    record = json.loads((shared_data.parent / "cases" / f"{name}.jsonl").read_bytes())
    for fork in ("step", "turn"):
        (request,) = bench.send(bench.cases(record, fork=fork))
        assert (request.json, request.path.endswith(path)) == (record["request"], True)
