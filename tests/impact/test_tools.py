import pytest

from tests.impact.helpers import assess, assessor, severities, tool, trace, turn
from tests.standins.server import Reply, StandIn
from whatifd.errors import ConfigError
from whatifd.traces.trace import Trace

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def agent(*tools):
    return {"tools": list(tools)}


def calls(name, **arguments):
    return [trace(trace_id, turn((name, value))) for trace_id, value in arguments.items()]


def test_a_call_that_the_old_schema_refused_is_not_broken_by_the_new(tmp_path):
    old, new = tool("pay", {"sum": NUMBER}), tool("pay", {"sum": NUMBER | {"maximum": 10}})
    traces = calls("pay", fits={"sum": 5}, breaks={"sum": 50}, never_fitted={"sum": "five"})
    report = assess(tmp_path, agent(new), agent(old), traces)
    assert severities(report) == {"fits": "low", "breaks": "high", "never_fitted": "low"}


def test_a_reason_has_the_path_and_the_keyword_but_no_value_or_data_key(tmp_path):
    old = tool("split", {"shares": {"type": "object"}})
    new = tool("split", {"shares": {"type": "object", "additionalProperties": {"maximum": 1}}})
    report = assess(tmp_path, agent(new), agent(old), calls("split", t={"shares": {"ann@example.com": 7331}}))
    assert report.traces[0].reasons == ["split: the new schema refuses $.shares.* (maximum)"]
    assert "ann@" not in report.model_dump_json()


def test_references_and_optional_values_are_looked_into(tmp_path):
    def ship(**address):
        to = {"anyOf": [{"$ref": "#/$defs/Address"}, {"type": "null"}]}
        return agent(tool("ship", {"to": to}, **{"$defs": {"Address": {"type": "object", **address}}}))

    old = ship(properties={"city": TEXT, "fax": TEXT})
    new = ship(properties={"city": TEXT}, required=["city"])
    traces = calls("ship", none={"to": None}, bare={"to": {}}, fax={"to": {"city": "Oslo", "fax": "1"}})
    report = assess(tmp_path, new, old, traces)
    assert severities(report) == {"none": "low", "bare": "high", "fax": "medium"}
    assert "$.to.city (required)" in report.traces[0].reasons[0]


def test_a_changed_default_is_medium_for_the_calls_that_relied_on_it(tmp_path):
    old, new = (agent(tool("find", {"limit": NUMBER | {"default": n}})) for n in (10, 3))
    report = assess(tmp_path, new, old, calls("find", relied={}, passed={"limit": 5}))
    assert severities(report) == {"relied": "medium", "passed": "low"}


def test_a_rewritten_description_is_medium_for_the_tools_callers(tmp_path):
    old, new = (
        agent(tool("find", description=text)) for text in ("Find an order.", "Use only for invoices.")
    )
    assert severities(assess(tmp_path, new, old, [*calls("find", a={}), trace("b")])) == {"a": "medium"}


def test_recorded_results_are_held_against_a_new_return_schema(tmp_path):
    old, new = (
        agent(tool("get") | {"outputSchema": {"type": "object", "required": r}}) for r in ([], ["id"])
    )
    traces = [
        trace("has", turn(("get", {}), result='{"id": 1}')),
        trace("lacks", turn(("get", {}), result="{}")),
    ]
    assert severities(assess(tmp_path, new, old, traces)) == {"has": "low", "lacks": "medium"}


def test_an_added_tool_and_an_unused_removed_one_are_low(tmp_path):
    report = assess(
        tmp_path, agent(tool("a"), tool("new")), agent(tool("a"), tool("unused")), calls("a", t={})
    )
    assert (report.structural_verdict, report.eval_verdict, report.traces) == ("low", "clean", [])
    assert [(change.kind, change.renamed_to) for change in report.changes] == [
        ("removed", None),
        ("added", None),
    ]


def test_a_likely_rename_is_pointed_out(tmp_path):
    old = agent(tool("cancel_order", {"id": TEXT}, description="Cancel one order."))
    new = agent(
        tool("void", {"id": TEXT}, description="Cancel one order."), tool("cancel_all", {"user": TEXT})
    )
    report = assess(tmp_path, new, old, calls("cancel_order", t={"id": "1"}))
    assert (report.structural_verdict, report.changes[0].renamed_to) == ("high", "void")


@pytest.mark.parametrize(
    ("properties", "required", "verdict"),
    [
        ({"n": {"enum": [1, 2]}, "m": TEXT}, [], "low"),
        ({"n": {"enum": [1, 2, 3]}}, [], "low"),
        ({"n": {}}, [], "low"),
        ({}, [], "medium"),
        ({"n": {"enum": [1]}}, [], "high"),
        ({"n": {"enum": [1, 2], "maximum": 1}}, [], "high"),
        ({"n": {"enum": [1, 2]}}, ["n"], "high"),
        ({"n": {"enum": [1, 2]}, "m": TEXT}, ["m"], "high"),
    ],
)
def test_without_traces_the_diff_alone_decides(tmp_path, properties, required, verdict):
    report = assess(
        tmp_path, agent(tool("t", properties, required)), agent(tool("t", {"n": {"enum": [1, 2]}}))
    )
    assert (report.structural_verdict, report.verified) == (verdict, False)


def test_traces_without_messages_verify_nothing(tmp_path):
    report = assess(tmp_path, agent(), agent(tool("a")), [{"trace_id": "no-content"}])
    assert (report.structural_verdict, report.verified) == ("high", False)


def test_deleting_the_tools_key_removes_the_tools(tmp_path):
    report = assess(tmp_path, {"model": "m"}, {"model": "m", **agent(tool("a"))}, calls("a", t={}))
    assert severities(report) == {"t": "high"}


def test_the_whole_conversation_counts_and_its_turns_are_named(tmp_path):
    found = assessor(tmp_path, agent(), agent(tool("gone")))
    middle = Trace(**trace("t", turn(), turn(("gone", {})), turn()))
    assert (found.severity(middle), found.affected_turns(middle)) == ("high", [1])
    in_history = Trace(**trace("t", turn(("gone", {})), turn(), turn(), history_length=4))
    assert (found.severity(in_history), found.affected_turns(in_history)) == ("high", [])
    assert found.severity(Trace(**trace("t"))) is None


class Schemas(StandIn):
    def handle(self, request):
        return Reply({"type": "string"})


def test_no_schema_is_ever_fetched(tmp_path):
    with Schemas() as server:
        remote = tool("t", {"x": {"$ref": f"{server.url}/x.json"}}, **{"$schema": f"{server.url}/meta"})
        with pytest.raises(ConfigError, match="never fetched"):
            assess(tmp_path, agent(remote), agent(tool("t")), calls("t", a={"x": 1}))
        recorded = [t | {"tools": [remote]} for t in calls("t", a={"x": 1})]
        assert assess(tmp_path, agent(tool("t", {"x": TEXT})), None, recorded).structural_verdict == "high"
        assert not server.requests
