import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.standins.langfuse import Langfuse, rate_limited, unavailable
from tests.standins.server import Reply
from tests.traces.helpers import CALL, CONVERSATION, ago, configured, ids, read, trace, write_lines
from whatifd.config.target import ManagedPrompt
from whatifd.errors import SourceError
from whatifd.traces.adapters import fetch_traces, iter_traces, open_sample, source_urls
from whatifd.traces.live.langfuse.prompts import managed_prompt
from whatifd.traces.live.langfuse.write_back import write_scores
from whatifd.traces.messages import tool_calls_of

LIVE = {"adapter": "langfuse"}
TOOL = {
    "type": "function",
    "function": {"name": "lookup", "description": "d", "parameters": {"type": "object"}},
}


@pytest.fixture
def serve(start):
    return lambda traces=(), **options: start(Langfuse(traces, **options))


def week(count, score=lambda n: 0.9, **fields):
    return [
        trace(n, timestamp=ago(days=6.9 * (n + 1) / count), scores={"quality": score(n)}, **fields)
        for n in range(count)
    ]


@pytest.mark.parametrize("legacy", [False, True])
def test_a_trace_comes_back_whole(serve, legacy):
    facts = {"session_id": "s1", "model": "claude-haiku-4-5", "tags": ["vip"], "scores": {"quality": 0.9}}
    facts["metadata"] = {"note": "x" * 300}
    server = serve([{"trace_id": "t1", "messages": CONVERSATION, "tools": [TOOL], **facts}], legacy=legacy)
    sample = open_sample(configured(LIVE))
    [found] = sample.take("baseline", 5)
    assert {name: getattr(found, name) for name in facts} == facts
    assert [m["content"] for m in found.messages] == [m["content"] for m in CONVERSATION]
    [call] = tool_calls_of(found.messages)
    assert (call.name, call.args, call.tool_call_id) == ("lookup", {"order": 7}, CALL["id"])
    assert found.tools == [TOOL]
    assert found.url == f"{server.url}/project/project-1/traces/t1"
    assert server.url in sample.description
    assert ids(fetch_traces(configured(LIVE), ["t1"])) == ["t1"]


@pytest.mark.parametrize("options", [{}, {"untidy": True, "page_size": 7}, {"legacy": True}])
@pytest.mark.parametrize(
    ("baseline", "failure"),
    [
        (None, ""),
        ("score-above:0.8,since:3d", "score-below:0.5,until:1d"),
        ("tag:vip,environment:prod", "not-tag:vip,name:chat,release:v1"),
        ("metadata.tier:gold", "tool:lookup"),
        ("model:haiku", "tag:vip"),
    ],
)
def test_the_sample_is_the_one_that_a_file_gives(serve, tmp_path, options, baseline, failure):
    traces = week(40, lambda n: n % 10 / 9)
    for n, record in enumerate(traces):
        record |= {"tags": ["vip"] * (n % 3 == 0), "environment": ("prod", "dev")[n % 2], "name": "chat"}
        record |= {"release": f"v{n % 4}", "metadata": {"tier": ("gold", "golden", "tin")[n % 3]}}
        record |= {
            "model": ("anthropic/haiku", "opus")[n % 2],
            "messages": CONVERSATION if n % 5 == 0 else [],
        }
    serve(traces, **options)
    live = open_sample(configured(LIVE, baseline, failure))
    file = open_sample(configured(write_lines(tmp_path / "t.jsonl", traces), baseline, failure))
    for cohort in ("failure", "baseline"):
        assert ids(live.take(cohort, 99)) == ids(file.take(cohort, 99))
    assert live.matched == file.matched


def test_40_of_600_take_at_most_10_requests_and_a_later_look_reads_only_what_is_new(serve):
    server = serve(week(600), untidy=True)
    sample = open_sample(configured(LIVE, "score-above:0.8,since:7d", limit=40))
    first = sample.take("baseline", 40)
    assert (len(first), sample.matched) == (40, {"baseline": 600})
    assert len(server.requests) <= 10
    server.requests.clear()
    assert sample.take("baseline", 60)[:40] == first
    [request] = server.requests
    assert not set(json.loads(request.query["filter"][0])[0]["value"]) & set(ids(first))


def test_a_project_past_the_scan_takes_at_most_30_requests_and_the_sample_spans_the_window(serve):
    server = serve(week(20_000, lambda n: 0.1 if n % 200 == 0 else 0.9))
    sample = open_sample(configured(LIVE, "score-above:0.8,since:7d", "score-below:0.5,since:7d", limit=40))
    baseline, failures = sample.take("baseline", 40), sample.take("failure", 20)
    assert len(server.requests) <= 30
    assert [t.scores["quality"] for t in baseline + failures] == [0.9] * 40 + [0.1] * 20
    assert len({t.timestamp.date() for t in baseline}) >= 5
    assert "source.max_scan" in sample.notes[-1]


def test_bunched_traffic_is_still_spread_and_a_rerun_picks_the_same_traces(serve):
    serve([trace(n, timestamp=ago(hours=240 + n / 100)) for n in range(2400)])
    config = configured({**LIVE, "max_scan": 200}, "all")
    picked = open_sample(config).take("baseline", 30)
    assert max(t.timestamp for t in picked) - min(t.timestamp for t in picked) > timedelta(hours=8)
    assert ids(open_sample(config).take("baseline", 30)) == ids(picked)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("bad", [0.0, False])
def test_rare_failures_are_found_beyond_the_scan(serve, bad, legacy):
    traces = week(400, lambda n: bad if n % 100 == 50 else type(bad)(1))
    traces[333]["tags"] = ["failure"]
    serve(traces, legacy=legacy)
    sample = open_sample(configured({**LIVE, "max_scan": 20}, None, "", limit=3))
    assert set(ids(sample.take("failure", 20))) == {"t50", "t150", "t250", "t350", "t333"}


def test_the_latest_score_counts(serve):
    server = serve(week(3))
    server.score("t1", "quality", 0.1, datetime.now(UTC))
    server.score("t1", "mood", "angry", datetime.now(UTC))
    assert ids(open_sample(configured(LIVE, "score-below:0.5")).take("baseline", 9)) == ["t1"]


def test_score_names_are_listed(serve):
    serve([trace(1, scores={"quality": 0.9, "speed": 0.1})])
    for name in (None, "qualty"):
        with pytest.raises(SourceError, match="quality, speed"):
            open_sample(configured(LIVE, "score-above:0.5", score_name=name))
    assert open_sample(configured(LIVE, "score-above:0.5", score_name="quality")).score_name == "quality"


@pytest.mark.parametrize("term", ["since:1min", "tag:nope", "score-above:0.95", "tool:nope", "release:v9"])
def test_an_empty_cohort_names_the_term(serve, term):
    serve(week(5))
    with pytest.raises(SourceError, match=f"empty: '{term}'"):
        open_sample(configured(LIVE, f"environment:default,{term}"))


def test_rate_limits_and_outages_between_pages_change_nothing(serve, waits):
    server = serve(week(30), page_size=10)
    expected = ids(open_sample(configured(LIVE)).take("baseline", 30))
    server.requests.clear()
    server.faults = {1: rate_limited(7), 3: unavailable(), 5: None, 7: Reply({"data": []}, cut=True)}
    assert ids(open_sample(configured(LIVE)).take("baseline", 30)) == expected
    assert 7 in waits


def test_a_lasting_outage_is_an_error_and_no_smaller_sample(serve, waits):
    serve(week(30), page_size=10).outage_from = 2
    with pytest.raises(SourceError, match="HTTP 503"):
        open_sample(configured(LIVE))
    assert len(waits) == 5


def test_a_query_that_is_too_heavy_is_narrowed(serve):
    serve(week(30)).faults[0] = Reply({}, 422)
    assert open_sample(configured(LIVE)).matched == {"baseline": 30}


@pytest.mark.parametrize(
    "body", [b"<html>Sign in</html>", {"hello": 1}, {"data": [], "meta": {"cursor": "a"}}]
)
def test_another_kind_of_server_is_named_as_such(serve, body):
    serve().faults = dict.fromkeys(range(3), Reply(body))
    with pytest.raises(SourceError, match="did not answer as Langfuse"):
        open_sample(configured(LIVE))


def test_a_wrong_key_is_named_at_once_and_not_shown(serve, monkeypatch):
    server = serve(week(3))
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
    with pytest.raises(SourceError, match="LANGFUSE_SECRET_KEY") as error:
        open_sample(configured(LIVE))
    assert "sk-lf" not in str(error.value)
    assert len(server.requests) == 1


def test_the_host_is_never_guessed(monkeypatch):
    with pytest.raises(SourceError, match="Set LANGFUSE_BASE_URL"):
        source_urls(configured(LIVE))
    monkeypatch.setenv("LANGFUSE_HOST", "http://me:secret@127.0.0.1:9/")
    assert source_urls(configured(LIVE)) == ["http://127.0.0.1:9"]
    with pytest.raises(SourceError, match="Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"):
        open_sample(configured(LIVE))
    monkeypatch.setenv("LANGFUSE_BASE_URL", "http://127.0.0.1:8")
    with pytest.raises(SourceError, match="different servers"):
        source_urls(configured(LIVE))


def test_windows_and_older_traces(serve):
    serve([trace(n, timestamp=ago(days=n)) for n in (1, 10, 40)])
    config = configured(LIVE)
    assert ids(iter_traces(config)) == ["t10", "t1"]
    assert ids(iter_traces(config, window_days=5)) == ["t1"]
    assert open_sample(config).matched == {"baseline": 2}
    assert ids(fetch_traces(config, ["t40", "t1"])) == ["t40", "t1"]
    with pytest.raises(SourceError, match="'t2'"):
        fetch_traces(config, ["t1", "t2"])


def test_a_snapshot_reads_as_the_project_does(serve, whatifd, tmp_path):
    serve(week(5, messages=CONVERSATION))
    (tmp_path / "whatifd.config.yaml").write_text("source: {adapter: langfuse}", encoding="utf-8")
    (tmp_path / "copy.jsonl").write_text(whatifd("traces", "--jsonl").stdout, encoding="utf-8")
    assert len(copy := read(tmp_path / "copy.jsonl")) == 5
    assert copy == list(iter_traces(configured(LIVE)))


def test_managed_prompts(serve):
    chat = [{"role": "system", "content": "Be kind."}, {"type": "placeholder", "name": "history"}]
    serve().prompts += [
        {"name": "team/support", "prompt": "Hello {{name}}"},
        {"name": "team/support", "prompt": chat, "version": 2, "labels": ["staging"]},
        {"name": "bare", "prompt": chat[1:]},
    ]
    assert managed_prompt(ManagedPrompt(name="team/support")) == "Hello {{name}}"
    assert managed_prompt(ManagedPrompt(name="team/support", label="staging")) == "Be kind."
    assert managed_prompt(ManagedPrompt(name="team/support", version=2)) == "Be kind."
    with pytest.raises(SourceError, match="no prompt 'team/support' with version 3"):
        managed_prompt(ManagedPrompt(name="team/support", version=3))
    with pytest.raises(SourceError, match="no system message"):
        managed_prompt(ManagedPrompt(name="bare"))


@pytest.mark.parametrize(("legacy", "later"), [(False, timedelta(days=2)), (True, timedelta())])
def test_scores_written_again_replace_themselves_and_do_not_confuse_selection(serve, legacy, later):
    server, now = serve(week(2), legacy=legacy), datetime.now(UTC)
    write_scores([("t0", "whatifd.delta", 0.5), ("t1", "whatifd.delta", 0)], key="a", timestamp=now)
    write_scores([("t0", "whatifd.delta", 0.25)], key="a", timestamp=now + later)
    assert [(s["traceId"], s["value"]) for s in server.written.values()] == [("t0", 0.25), ("t1", 0)]
    assert open_sample(configured(LIVE)).score_name == "quality"


def test_rejected_scores_are_an_error_and_not_sent_again(serve):
    server = serve()
    server.faults[1] = Reply({"accepted": 0, "rejected": 1, "errors": [{"message": "no"}]}, 207)
    with pytest.raises(SourceError, match="rejected 1 of 1"):
        write_scores([("t0", "whatifd.delta", 0.5)], key="a", timestamp=datetime.now(UTC))
    assert len(server.requests) == 2


def test_the_stand_in_and_our_requests_fit_the_sdks_models(serve):
    from langfuse import api as sdk
    from langfuse.api.core.pydantic_utilities import parse_obj_as

    server = serve([trace(1, messages=CONVERSATION, scores={"quality": 0.9, "whatifd.ok": True})])
    server.prompts += [
        {"name": "a", "prompt": "Hi"},
        {"name": "b", "prompt": [{"role": "system", "content": "Hi"}]},
    ]
    open_sample(configured(LIVE))
    for name in "ab":
        managed_prompt(ManagedPrompt(name=name))
    write_scores([("t1", "whatifd.delta", 0.5)], key="a", timestamp=datetime.now(UTC))
    models = {
        "observations": sdk.ObservationsV2Response,
        "scores": sdk.GetScoresV3Response,
        "prompts": sdk.Prompt,
    }
    checked = set()
    for request in list(server.requests):
        if request.method == "POST":
            assert not parse_obj_as(sdk.CreateScoreRequest, request.json[0]).model_extra
            continue
        reply = httpx.get(server.url + request.path, params=request.query, auth=("pk-lf-1", "sk-lf-1"))
        parsed = parse_obj_as(models[kind := request.path.split("/")[4]], reply.json())
        assert not any(row.model_extra for row in getattr(parsed, "data", [parsed]))
        checked.add(kind)
    assert checked == set(models)


@pytest.mark.parametrize("legacy", [False, True])
def test_its_evaluators_and_experiments_are_not_production_traffic(serve, legacy):
    places = ("default", "langfuse-llm-as-a-judge", "langfuse-some-later-feature", "sdk-experiment")
    serve([trace(n, environment=places[n % 4], scores={"quality": 0}) for n in range(40)], legacy=legacy)
    production = {f"t{n}" for n in range(0, 40, 4)}
    config = configured({**LIVE, "max_scan": 12}, "score-below:0.5")
    assert set(ids(open_sample(config).take("baseline", 99))) == set(ids(iter_traces(config))) == production
    assert open_sample(configured(LIVE, "environment:sdk-experiment")).matched == {"baseline": 10}


@pytest.mark.parametrize("legacy", [False, True])
def test_a_system_prompt_and_tools_among_the_attributes_come_whole(serve, legacy):
    messages = [{"role": "system", "content": "Be brief. " * 50 + "End."}, *CONVERSATION[1:]]
    tool = {**TOOL, "function": TOOL["function"] | {"description": "Long. " * 50}}
    serve([{"trace_id": "t1", "messages": messages, "tools": [tool]}], otel=True, legacy=legacy)
    [found] = open_sample(configured(LIVE)).take("baseline", 5)
    assert (found.messages[0], found.tools) == (messages[0], [tool])


@pytest.mark.parametrize("minor", [120, 133, 142, 143, 158, 159])
def test_every_self_hosted_v3_is_read_with_no_wait(serve, waits, minor):
    serve(week(3), version=(3, minor))
    assert open_sample(configured(LIVE, "score-above:0.5")).matched == {"baseline": 3}
    assert ids(fetch_traces(configured(LIVE), ["t1"])) == ["t1"]
    write_scores([("t0", "whatifd.delta", 0.5)], key="a", timestamp=datetime.now(UTC))
    assert waits == []


@pytest.mark.parametrize("version", [(3, 150), (3, 200), (4, 59)])
@pytest.mark.parametrize("terms", [None, "score-above:0.5,tool:lookup"])
def test_an_oversized_trace_is_counted_whatever_the_filter_would_have_read(serve, waits, version, terms):
    serve(week(6, messages=CONVERSATION), version=version).oversized = {"t2"}
    sample = open_sample(configured(LIVE, terms))
    assert len(sample.take("baseline", 9)) == 5
    assert list(sample.unreplayable) == ["t2"]
    assert "too large" in sample.unreplayable["t2"]


def test_an_outage_of_a_v3_server_is_not_taken_for_large_traces(serve, waits):
    serve(week(3), version=(3, 150)).faults = dict.fromkeys(range(3, 99), Reply({}, 500))
    with pytest.raises(SourceError, match="HTTP 500"):
        open_sample(configured(LIVE))


@pytest.mark.parametrize("legacy", [False, True])
def test_a_score_on_an_observation_keeps_its_turn(serve, legacy):
    later = [*CONVERSATION, {"role": "user", "content": "And 8?"}, {"role": "assistant", "content": "Lost."}]
    server = serve([{"trace_id": "t1", "messages": CONVERSATION}], legacy=legacy)
    root, *_, last = rows = server.rows["t1"]
    root["input"] = root["output"] = None
    rows.append(
        last | {"id": "second", "input": later[:-1], "output": later[-1], "startTime": ago(minutes=9)}
    )
    server.score("t1", "quality", 0.1, datetime.now(UTC), observation="second")
    [found] = open_sample(configured(LIVE, "score-below:0.5")).take("baseline", 5)
    assert found.score_turns == {"quality": 1}
