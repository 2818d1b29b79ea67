"""The model, skills, subagents, the output schema, the workflow, and the verdict by scores."""

import pytest

from tests.impact.helpers import assess, severities, tool, trace, turn
from whatifd.errors import ConfigError
from whatifd.impact.render import markdown_lines, terminal_lines


@pytest.mark.parametrize(
    "change",
    [{"model": "anthropic/claude-haiku-4-5"}, {"parameters": {"temperature": 1}}, {"workflow": {"steps": 2}}],
)
def test_some_changes_touch_every_trace(tmp_path, change):
    old = {"model": "openai/gpt-4o", "workflow": {"steps": 1}}
    report = assess(tmp_path, old | change, old, [trace("a"), trace("b")])
    assert severities(report) == {"a": "medium", "b": "medium"}
    assert "the scores say nothing" in "\n".join(terminal_lines(report))


@pytest.mark.parametrize(
    ("recorded", "stated", "verdict"),
    [
        ("gpt-4o-2024-08-06", "openai/gpt-4o", "no_change"),
        ("claude-haiku-4-5-20251001", "anthropic:claude-haiku-4-5", "no_change"),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", "medium"),
        ("gpt-4o-mini", "gpt-4o", "medium"),
        ("claude-sonnet-4-6", "claude-sonnet-4", "medium"),
    ],
)
def test_a_recorded_snapshot_matches_its_alias_and_nothing_else(tmp_path, recorded, stated, verdict):
    assert (
        assess(tmp_path, {"model": stated}, None, [trace("t", model=recorded)]).structural_verdict == verdict
    )


SKILL_TRACES = [
    trace("tag", tags=["skill:refunds"]),
    trace("metadata", metadata={"skills": ["refunds"]}),
    trace("tool", turn(("Skill", {"skill": "refunds"}))),
    trace("file", turn(("Read", {"path": "skills/refunds/SKILL.md"}))),
    trace("mention", turn(("search", {"query": "refunds"}), ask="refunds")),
]


@pytest.mark.parametrize(
    ("skills", "severity"), [([], "high"), ([{"name": "refunds", "version": 2}], "medium")]
)
def test_a_skill_touches_the_traces_that_activated_it(tmp_path, skills, severity):
    report = assess(
        tmp_path, {"skills": skills}, {"skills": [{"name": "refunds", "version": 1}]}, SKILL_TRACES
    )
    assert severities(report) == dict.fromkeys(["tag", "metadata", "tool", "file"], severity)


def test_a_skill_that_names_a_tool_does_not_keep_it_alive(tmp_path):
    skills = {"skills": [{"name": "refunds", "tools": ["refund"]}]}
    report = assess(
        tmp_path,
        skills | {"tools": []},
        skills | {"tools": [tool("refund")]},
        [trace("t", turn(("refund", {})))],
    )
    assert severities(report) == {"t": "high"}


def test_a_removed_subagent_is_high_for_the_traces_that_used_it(tmp_path):
    traces = [
        trace("handoff", turn(("transfer_to_billing_agent", {}))),
        trace("task", turn(("Task", {"subagent_type": "billing-agent"}))),
        trace("own tool", turn(("invoice", {}))),
        trace("other", turn(("transfer_to_sales", {}))),
    ]
    old = {"subagents": [{"name": "Billing Agent", "tools": [tool("invoice")]}, "sales"]}
    report = assess(tmp_path, {"subagents": ["sales"]}, old, traces)
    assert severities(report) == dict.fromkeys(["handoff", "task", "own tool"], "high")


def test_a_subagents_request_is_not_taken_for_the_main_agents(tmp_path):
    billing = {"name": "billing", "model": "small", "system_prompt": "You bill.", "tools": [tool("invoice")]}
    agent = {"model": "large", "system_prompt": "You route.", "tools": [], "subagents": [billing]}
    traces = [
        trace("t", turn(("transfer_to_billing", {}), ("invoice", {})), system="You bill.", model="small")
    ]
    assert assess(tmp_path, agent, None, traces).traces == []


def test_recorded_answers_are_validated_against_a_new_output_schema(tmp_path):
    old, new = ({"output_schema": {"type": "object", "required": keys}} for keys in (["a"], ["a", "b"]))
    answers = {"both": '```json\n{"a": 1, "b": 2}\n```', "one": '{"a": 1}', "prose": "Sorry."}
    report = assess(tmp_path, new, old, [trace(name, turn(answer=text)) for name, text in answers.items()])
    assert severities(report) == {"both": "low", "one": "high", "prose": "low"}
    assert report.traces[0].reasons == ["the output schema refuses $.b (required)"]


def test_a_first_output_schema_is_high_for_prose(tmp_path):
    report = assess(
        tmp_path, {"model": "m", "output_schema": {"type": "object"}}, {"model": "m"}, [trace("t")]
    )
    assert severities(report) == {"t": "high"}


def scored(tmp_path, *fields, **settings):
    traces = [trace(str(n), turn(("gone", {})), **own) for n, own in enumerate(fields)]
    untouched = trace("untouched", scores={"q": 1})
    return assess(tmp_path, {"tools": []}, {"tools": [tool("gone")]}, [*traces, untouched], **settings)


@pytest.mark.parametrize(
    ("fields", "verdict", "counts"),
    [
        ([{"scores": {"q": 0.5}}, {"scores": {"q": 0}}, {}], "regression_likely", (1, 1, 1)),
        ([{"scores": {"q": 0.2}}, {"tags": ["failure"]}], "expected_impact", (0, 2, 0)),
        ([{}], "clean", (0, 0, 1)),
    ],
)
def test_the_eval_verdict_weighs_only_the_affected_traces(tmp_path, fields, verdict, counts):
    report = scored(tmp_path, *fields)
    assert (report.eval_verdict, tuple(number for _, number in report.eval_counts)) == (verdict, counts)


def test_the_score_and_its_threshold_can_be_chosen(tmp_path):
    fields = {"scores": {"q": 0.1, "stars": 2}}
    assert scored(tmp_path, fields).eval_verdict == "regression_likely"
    by_stars = {"selection": {"score_name": "stars"}}
    assert scored(tmp_path, fields, config=by_stars, pass_score=4).eval_verdict == "expected_impact"
    with pytest.raises(ConfigError, match="q, stars"):
        scored(tmp_path, fields, config={"selection": {"score_name": "starz"}})


def test_names_stay_text_in_reports(tmp_path):
    name = "<img src=x>|@team\n::error::\x1b[2J"
    report = assess(tmp_path, {"tools": []}, {"tools": [tool(name)]}, [trace("::stop|`x`", turn((name, {})))])
    page = "\n".join(markdown_lines(report))
    assert "\\<img src=x\\>\\|" in page
    assert "@team" not in page
    assert not any(
        line.lstrip().startswith("::") or "\x1b" in line or "\n" in line for line in terminal_lines(report)
    )


def test_without_a_baseline_a_subagents_prose_is_not_held_against_the_output_schema(tmp_path):
    agent = {"output_schema": {"type": "object", "required": ["a"]}, "subagents": ["chat"]}
    traces = [trace("prose", turn(answer="Hello.")), trace("json", turn(answer="{}"))]
    assert severities(assess(tmp_path, agent, None, traces)) == {"json": "high"}


def test_tools_from_mcp_servers_are_unknown_and_not_removed(tmp_path):
    traces = [trace("t", turn(("search", {})), tools=[tool("search")])]
    report = assess(tmp_path, {"tools": [], "workflow": {"mcp_servers": ["docs"]}}, None, traces)
    assert report.traces == []
    assert "were not checked" in report.notes[0]
