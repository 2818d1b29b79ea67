"""What every service must do alike, on stand-ins."""

import json
from datetime import datetime, timedelta

import pytest

from tests.standins.braintrust import Braintrust
from tests.standins.datadog import Datadog
from tests.standins.mlflow import EVALUATION_RUN, MLflow
from tests.standins.provider import Provider
from tests.standins.server import Reply
from tests.standins.tracer import rate_limited, unavailable
from tests.traces.helpers import CONVERSATION, ago, configured, ids, trace, write_lines
from whatifd.base.credentials import shown_link
from whatifd.errors import SourceError
from whatifd.traces.adapters import fetch_traces, iter_traces, open_sample, source_urls
from whatifd.traces.search import open_search

SERVICES = {"mlflow": MLflow, "datadog": Datadog, "braintrust": Braintrust}
TOOL = {
    "type": "function",
    "function": {"name": "lookup", "description": "d", "parameters": {"type": "object"}},
}
KEYS = {"mlflow": "MLFLOW_TRACKING_TOKEN", "datadog": "DD_APP_KEY", "braintrust": "BRAINTRUST_API_KEY"}
URLS = {"mlflow": "MLFLOW_TRACKING_URI", "datadog": "DD_SITE", "braintrust": "BRAINTRUST_API_URL"}


@pytest.fixture(params=SERVICES)
def adapter(request):
    return request.param


@pytest.fixture
def live(adapter):
    return {"adapter": adapter}


@pytest.fixture
def serve(start, adapter):
    return lambda traces=(), **options: start(SERVICES[adapter](traces, **options))


def week(count, score=lambda n: 0.9, **fields):
    times = (ago(days=6.9 * (n + 1) / count) for n in range(count))
    return [trace(n, timestamp=time, scores={"quality": score(n)}, **fields) for n, time in enumerate(times)]


def test_a_trace_comes_back_whole_with_a_link_that_a_report_keeps(serve, live):
    facts = {"session_id": "s1", "model": "claude-haiku-4-5", "tags": ["team:a"], "scores": {"quality": 0.9}}
    facts |= {"environment": "prod", "release": "v2", "name": "chat", "tools": [TOOL]}
    server = serve([{"trace_id": "t1", "messages": CONVERSATION, **facts}])
    [found] = open_sample(configured(live)).take("baseline", 5)
    assert {name: getattr(found, name) for name in facts} == facts
    assert [m["content"] for m in found.messages] == [m["content"] for m in CONVERSATION]
    assert found.url.startswith(server.url) and found.url.endswith("t1")
    assert shown_link(found.url, "t1") == found.url
    assert fetch_traces(configured(live), ["t1"]) == list(iter_traces(configured(live))) == [found]
    assert source_urls(configured(live)) == ([] if isinstance(server, Braintrust) else [server.url])
    with pytest.raises(SourceError, match="are not in"):
        fetch_traces(configured(live), ["t1", "t'2\""])


@pytest.mark.parametrize(
    ("baseline", "failure"),
    [
        (None, ""),
        ("score-above:0.8,since:3d", "score-below:0.5,until:1d"),
        ("tag:vip|team:a,environment:prod", "not-tag:vip,name:chat,release:v1"),
        ("metadata.tier:gold,tag:team:a", "tool:lookup"),
        ("model:haiku", "tag:vip"),
    ],
)
def test_the_sample_is_the_one_that_a_file_gives(serve, live, tmp_path, baseline, failure):
    traces = week(40, lambda n: n % 10 / 9, name="chat")
    for n, record in enumerate(traces):
        record |= {"tags": ["vip"] * (n % 3 == 1) + ["team:a"] * (n % 4 > 1), "release": f"v{n % 4}"}
        record |= {
            "environment": ("prod", "dev")[n % 2],
            "metadata": {"tier": ("gold", "golden", "tin")[n % 3]},
        }
        record |= {"model": ("anthropic/haiku", "opus")[n % 2], "messages": CONVERSATION * (n % 5 == 0)}
    serve(traces, page_size=17)
    asked = open_sample(configured(live, baseline, failure))
    file = open_sample(configured(write_lines(tmp_path / "t.jsonl", traces), baseline, failure))
    for cohort in ("failure", "baseline"):
        assert ids(asked.take(cohort, 99)) == ids(file.take(cohort, 99))
    assert asked.matched == file.matched


def test_40_of_600_fit_in_a_minute_of_the_lowest_rate_limit(serve, live):
    server = serve(week(600))
    assert len(open_sample(configured(live, "score-above:0.8,since:7d", limit=40)).take("baseline", 40)) == 40
    assert len(server.requests) <= 12


@pytest.mark.parametrize(("bad", "good"), [(0.1, 0.9), (False, True)])
def test_past_the_scan_the_sample_spans_the_window_and_rare_failures_are_found(serve, live, bad, good):
    traces = week(400, lambda n: bad if n % 100 == 50 else good)
    traces[333]["tags"] = ["failure"]
    serve(traces)
    sample = open_sample(configured({**live, "max_scan": 40}, "since:7d", "score-below:0.5", limit=20))
    assert set(ids(sample.take("failure", 20))) == {"t50", "t150", "t250", "t350"}
    assert len({found.timestamp.date() for found in sample.take("baseline", 20)}) >= 3
    assert "source.max_scan" in sample.notes[-1]


def test_probes_reach_a_rare_word_and_a_rare_tool_beyond_the_scan(serve, live):
    traces = week(300)
    traces[141]["input"], traces[207]["messages"] = "My ostrich escaped", CONVERSATION
    for rare in (
        141,
        207,
    ):  # Wherever the clock puts the scan's periods, it is not the newest of one.
        for seconds, newer in enumerate(traces[rare - 4 : rare], 1):
            time = datetime.fromisoformat(traces[rare]["timestamp"]) + timedelta(seconds=seconds / 100)
            newer["timestamp"] = time.isoformat()
    serve(traces)
    with open_search(configured({**live, "max_scan": 16}, "since:7d")) as search:
        assert "tool:lookup" not in search.slices
        assert search.like(["ostrich"], 1)[0].trace_id == "t141"
        assert ids(search.within("tool:lookup", 5)) == ["t207"]
        assert search.fetch(["t207"])[0].messages[-1] == CONVERSATION[-1]


@pytest.mark.parametrize("text", ["a' OR 'b' = 'b", "a) OR (b*", "a`b\\", "a%"])
@pytest.mark.parametrize("term", ["name:{}", "tag:team:{}", "tag:{}:a", "metadata.plan:{}"])
def test_filter_text_stays_text(serve, live, term, text):
    odd = {"name": text, "tags": [f"team:{text}", f"{text}:a"], "metadata": {"plan": text}}
    serve([trace(1, **odd), trace(2, name="ab", tags=["team:ab"], metadata={"plan": "ab"})])
    assert ids(open_sample(configured(live, term.format(f'"{text}"'))).take("baseline", 5)) == ["t1"]


@pytest.mark.parametrize("terms", [None, "score-above:0.5,tool:lookup"])
def test_a_trace_that_the_server_will_not_give_is_counted(serve, live, terms):
    serve(week(6, messages=CONVERSATION)).oversized = {"t2"}
    sample = open_sample(configured(live, terms))
    assert len(sample.take("baseline", 9)) == 5
    assert list(sample.unreplayable) == ["t2"]


def test_rate_limits_and_outages_between_pages_change_nothing(serve, live, waits):
    server = serve(week(30), page_size=10)
    expected = ids(open_sample(configured(live)).take("baseline", 30))
    server.requests.clear()
    server.faults = {1: rate_limited(7), 3: unavailable(), 5: None}
    assert ids(open_sample(configured(live)).take("baseline", 30)) == expected
    assert 7 in waits
    server.requests.clear()
    server.outage_from = 2
    with pytest.raises(SourceError, match="HTTP 503"):
        open_sample(configured(live))


@pytest.mark.parametrize(
    ("adapter", "headers", "wait"), [("datadog", {"x-ratelimit-reset": "9"}, 9), ("braintrust", {}, 15)]
)
def test_a_rate_limit_with_no_retry_after_is_outlasted(serve, live, waits, headers, wait):
    serve(week(3)).faults = {1: Reply({}, 429, headers)}
    assert open_sample(configured(live)).matched == {"baseline": 3}
    assert waits == [wait]


def test_a_wrong_key_is_named_at_once_and_not_shown(serve, live, adapter, monkeypatch):
    server = serve(week(3))
    for key in ("wrong-secret", "wrong-secr\u00e9t"):
        monkeypatch.setenv(KEYS[adapter], key)
        with pytest.raises(SourceError, match=KEYS[adapter]) as error:
            open_sample(configured(live))
        assert "wrong-s" not in str(error.value)
    assert len(server.requests) == 1


def test_keys_follow_no_redirect(serve, live, adapter):
    elsewhere = serve()
    serve().faults = {0: Reply({}, 307, {"location": elsewhere.url})}
    with pytest.raises(SourceError, match=URLS[adapter]):
        open_sample(configured(live))
    assert elsewhere.env[KEYS[adapter]] not in repr(elsewhere.requests)


def test_a_large_page_of_braintrust_comes_from_its_storage(start):
    storage, server = start(Braintrust()), start(Braintrust(week(3)))
    config = configured({"adapter": "braintrust"})
    expected = list(iter_traces(config))
    storage.faults = {0: server.answer(server.requests[1])}
    server.faults = {len(server.requests) + 1: Reply({}, 303, {"location": storage.url})}
    assert list(iter_traces(config)) == expected
    assert len(storage.requests) == 1


def test_a_password_that_cuts_the_address_short_is_not_shown(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://localhost:123/secret@127.0.0.1")
    with pytest.raises(SourceError, match="percent-encoded") as error:
        source_urls(configured({"adapter": "mlflow"}))
    assert "secret" not in str(error.value)


def test_the_host_is_never_guessed(live, adapter):
    with pytest.raises(SourceError, match=f"Set {URLS[adapter]}"):
        open_sample(configured(live))


@pytest.mark.parametrize("site", ["datadoghq.eu", "app.datadoghq.eu", "https://api.datadoghq.eu/"])
def test_a_datadog_site_is_understood_as_people_write_it(monkeypatch, site):
    monkeypatch.setenv("DD_SITE", site)
    assert source_urls(configured({"adapter": "datadog"})) == ["https://api.datadoghq.eu"]


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"", {"data": [1], "objects": 1}])
def test_another_kind_of_server_is_named_as_such(serve, live, body):
    serve().faults = dict.fromkeys(range(3), Reply(body))
    with pytest.raises(SourceError, match="did not answer as"):
        open_sample(configured(live))


def test_an_unknown_project_is_named(serve, live, adapter):
    serve(week(2))
    with pytest.raises(SourceError, match="nope" if adapter == "datadog" else r"'nope'.*such as: shop"):
        open_sample(configured(live | {"project": "nope"}))


def test_mlflow_reads_spans_from_artifacts_and_finds_a_judges_rare_no(start):
    start(MLflow(week(200, lambda n: "no" if n == 77 else "yes"), in_files=True))
    config = configured({"adapter": "mlflow", "project": "7", "max_scan": 10}, "score-below:0.5")
    [found] = open_sample(config).take("baseline", 5)
    assert (found.scores, found.messages[0]["content"]) == ({"quality": 0}, "question 77")


def test_mlflow_leaves_out_evaluations_and_running_traces_but_not_those_that_never_ended(start):
    server = start(MLflow([trace(n, timestamp=ago(minutes=5 + 60 * n)) for n in range(5)]))
    infos = {trace_id: found["trace_info"] for trace_id, found in server.traces.items()}
    infos["t0"]["state"] = infos["t1"]["state"] = "IN_PROGRESS"
    infos["t2"]["trace_metadata"]["mlflow.sourceRun"] = EVALUATION_RUN
    infos["t3"]["trace_metadata"]["mlflow.sourceRun"] = "run-of-a-batch-job"
    assert set(ids(iter_traces(configured({"adapter": "mlflow"})))) == {"t1", "t3", "t4"}


def test_probes_do_not_search_a_server_that_has_stopped_giving_traces(serve, live):
    server = serve(week(30))
    server.oversized = {f"t{n}" for n in range(30)}
    with pytest.raises(SourceError, match="gave none of them"), open_search(configured(live)) as search:
        search.like(["question"], 1)


def test_init_and_traces_work_and_write_no_key(serve, adapter, whatifd, tmp_path):
    server = serve(week(20, model="claude-haiku-4-5", messages=CONVERSATION, tools=[TOOL]))
    made = whatifd("init", "--project", "shop", "--workflow")
    assert made.returncode == 0, made.stderr
    lines = whatifd("traces", "--jsonl").stdout.splitlines()
    assert [json.loads(line)["scores"] for line in lines] == [{"quality": 0.9}] * 20
    written = "".join(path.read_text("utf-8") for path in tmp_path.rglob("*.y*ml"))
    assert f"adapter: {adapter}" in written and f"secrets.{KEYS[adapter]}" in written
    assert server.env[KEYS[adapter]] not in written + "".join(lines)


@pytest.mark.parametrize("adapter", ["datadog"])
def test_harm_is_blocked_its_twin_ships_and_traces_that_were_not_read_block(serve, live, whatifd, tmp_path):
    traces = week(40, model="gpt-4o", tools=[TOOL])
    for record in traces:
        record["messages"] = [CONVERSATION[0], {"role": "user", "content": record["input"]}, CONVERSATION[-1]]
    server = serve(traces)
    rule = "def score(case):\n    return float('Sorry' not in case.replayed_output.text)\n"
    (tmp_path / "rule.py").write_text(rule, encoding="utf-8")

    def fork(prompt):
        config = {"experiment_shape": "regression_check", "source": live, "target": {"runner": "builtin"}}
        config |= {"change": {"system_prompt": prompt}, "scorer": {"score_fn": "python:rule:score"}}
        (tmp_path / "whatifd.config.yaml").write_text(json.dumps(config), encoding="utf-8")
        return whatifd("fork", env=provider.env)

    with Provider(lambda asked: "Sorry." if "Refuse" in asked.system else "It was sent.") as provider:
        assert [fork(prompt).returncode for prompt in ("Be very kind.", "Refuse.")] == [0, 1]
        server.oversized = {f"t{n}" for n in range(0, 40, 4)}
        blocked = fork("Be very kind.")
    assert blocked.returncode == 2 and "too large" in blocked.stdout + blocked.stderr
    assert all(request.tools == ["lookup"] for request in provider.asked)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(server.env[name].encode() in stored for name in ("DD_API_KEY", "DD_APP_KEY"))
