"""The 200 real airline transcripts. Expected sets come from plain Python over the raw calls."""

import copy
import json

import pytest

from tests.impact.helpers import assess, severities, write


def callers(traces, name, test=lambda arguments: True):
    return {
        trace["trace_id"]
        for trace in traces
        for message in trace["messages"]
        for call in message.get("tool_calls") or ()
        if call["function"]["name"] == name and test(json.loads(call["function"]["arguments"]))
    }


def without(manifest, name):
    return manifest | {"tools": [tool for tool in manifest["tools"] if tool["function"]["name"] != name]}


@pytest.mark.parametrize(("name", "expected"), [("cancel_reservation", 46), ("send_certificate", 8)])
@pytest.mark.parametrize("baseline", [["--baseline", "old.json"], []])
def test_removing_a_tool_flags_exactly_its_callers(airline, impact, tmp_path, name, expected, baseline):
    manifest, traces = airline
    write(tmp_path / "traces.jsonl", traces)
    write(tmp_path / "old.json", manifest)
    write(tmp_path / "new.json", without(manifest, name))
    code, report, _ = impact(
        "--traces", "traces.jsonl", "--candidate", "new.json", *baseline, "--behavioral-check", "off"
    )
    assert (code, report["structural_verdict"]) == (1, "high")
    assert report["counts"] == {"high": expected, "medium": 0, "low": 200 - expected}
    assert {row["trace_id"] for row in report["traces"]} == callers(traces, name)
    passing = sum(t["scores"]["reward"] for t in traces if t["trace_id"] in callers(traces, name))
    assert report["eval_counts"] == {"passing": passing, "failing": expected - passing, "unscored": 0}


def field(schema, *path):
    for step in path:
        schema = schema["items"] if step == "*" else schema["properties"][step]
    return schema


def require_price(schema):
    field(schema, "flights", "*")["properties"]["origin"] = {"type": "string"}
    field(schema, "flights", "*")["required"].append("origin")


EDITS = {
    "type": (
        "send_certificate",
        lambda s: field(s, "amount").update(type="string"),
        lambda a: not isinstance(a["amount"], str),
        "$.amount (type)",
    ),
    "enum": (
        "update_reservation_flights",
        lambda s: field(s, "cabin")["enum"].remove("business"),
        lambda a: a["cabin"] == "business",
        "$.cabin (enum)",
    ),
    "maximum": (
        "send_certificate",
        lambda s: field(s, "amount").update(maximum=100),
        lambda a: a["amount"] > 100,
        "$.amount (maximum)",
    ),
    "most items": (
        "update_reservation_flights",
        lambda s: field(s, "flights").update(maxItems=2),
        lambda a: len(a["flights"]) > 2,
        "$.flights (maxItems)",
    ),
    "pattern": (
        "update_reservation_flights",
        lambda s: field(s, "payment_id").update(pattern="^credit_card_"),
        lambda a: not a["payment_id"].startswith("credit_card_"),
        "$.payment_id (pattern)",
    ),
    "required": (
        "get_user_details",
        lambda s: (s["properties"].update(region={"type": "string"}), s["required"].append("region")),
        lambda a: "region" not in a,
        "$.region (required)",
    ),
    "nested required": (
        "update_reservation_flights",
        require_price,
        lambda a: any("origin" not in flight for flight in a["flights"]),
        ".origin (required)",
    ),
}


def edited(manifest, name, edit):
    candidate = copy.deepcopy(manifest)
    edit(next(t["function"]["parameters"] for t in candidate["tools"] if t["function"]["name"] == name))
    return candidate


@pytest.mark.parametrize("kind", EDITS)
def test_a_stricter_schema_is_high_for_exactly_the_calls_that_it_breaks(airline, tmp_path, kind):
    manifest, traces = airline
    name, edit, breaks, place = EDITS[kind]
    report = assess(tmp_path, edited(manifest, name, edit), manifest, traces)
    broken = callers(traces, name, breaks)
    assert broken
    assert severities(report) == dict.fromkeys(callers(traces, name), "low") | dict.fromkeys(broken, "high")
    assert all(place in row.reasons[0] for row in report.traces if row.severity == "high")


def test_an_optional_parameter_is_low_and_a_removed_one_medium(airline, tmp_path):
    manifest, traces = airline
    name = "search_direct_flight"
    added = edited(manifest, name, lambda s: s["properties"].update(cabin={"type": "string"}))
    assert severities(assess(tmp_path, added, manifest, traces)) == dict.fromkeys(
        callers(traces, name), "low"
    )
    removed = edited(manifest, name, lambda s: (s["properties"].pop("date"), s["required"].remove("date")))
    passed_it = callers(traces, name, lambda a: "date" in a)
    assert severities(assess(tmp_path, removed, manifest, traces)) == dict.fromkeys(passed_it, "medium")


def test_a_rewritten_section_reaches_the_traces_on_its_subject(airline, tmp_path):
    manifest, traces = airline
    head, _, rest = manifest["system_prompt"].partition("## Cancel flight")
    prompt = (
        head + "## Cancel flight\n\n- Never cancel. Offer a new date.\n\n" + rest[rest.index("## Refund") :]
    )
    report = assess(tmp_path, manifest | {"system_prompt": prompt}, manifest, traces)
    assert [(change.name, change.severity) for change in report.changes] == [("Cancel flight", "medium")]
    assert callers(traces, "cancel_reservation") <= set(severities(report))
    assert report.counts.medium < 150


def test_the_unchanged_agent_matches_what_the_traces_recorded(airline, tmp_path):
    manifest, traces = airline
    recorded = [trace | {"model": "gpt-4o-2024-08-06", "tools": manifest["tools"]} for trace in traces]
    report = assess(tmp_path, manifest, None, recorded)
    assert (report.structural_verdict, report.baseline.source, report.traces) == ("no_change", "traces", [])
