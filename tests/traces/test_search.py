"""Searching all of a cohort's traces by words and by slice."""

import csv
import gzip
import json
import sys
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest

from tests.standins.langfuse import Langfuse
from tests.standins.server import Reply, StandIn
from tests.traces.helpers import ago, configured, ids, read, trace, write_lines
from whatifd.config import load_config
from whatifd.errors import SourceError
from whatifd.replay.cases import cases_of
from whatifd.traces.adapters import open_sample
from whatifd.traces.search import catalog, open_search

INTENTS = Path(__file__).parents[3] / "shared/data/intents/banking77_test.csv"
RULE = "When the customer asks about a refund, you must always check the date first."


def said(user, answer="Done.", tool=None):
    calls = [{"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}]
    acts = [
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    return [
        {"role": "user", "content": user},
        *(acts if tool else ()),
        {"role": "assistant", "content": answer},
    ]


def talk(name, *turns, **fields):
    system = {"role": "system", "content": "Give a voucher for any delay."}
    return {"trace_id": name, "messages": [system, *(m for turn in turns for m in turn)], **fields}


def traffic(count=40, **fields):
    return [talk(f"t{n}", said(f"Where is my parcel {n}?"), **fields) for n in range(count)]


def places(hits):
    return [(hit.trace_id, hit.turn) for hit in hits]


@pytest.fixture
def source(tmp_path):
    return write_lines(
        tmp_path / "t.jsonl",
        [
            *traffic(),
            talk("asks", said("Hello"), said("I want these refunded"), tags=["vip"]),
            talk(
                "told",
                said("It broke", "We have sent a refund, and are sorry for the trouble."),
                tags=["vip"],
            ),
            talk("acts", said("My plan is too dear"), said("Yes", tool="cancelSubscription")),
            talk("manners", said("You must always ask the customer")),
            talk("failed", said("Refund me"), tags=["failure"]),
            {"trace_id": "empty", "messages": [{"role": "assistant", "content": "Refund"}]},
        ],
    )


def test_the_users_words_count_most_and_instructions_not_at_all(source):
    with open_search(configured(source)) as search:
        assert places(search.like([RULE], 10)) == [("asks", 1), ("told", 0)]
        assert places(search.like([RULE], 10, {("asks", 1)})) == places(search.like([RULE], 10, {"asks"}))
        assert places(search.like([RULE], 1, {("asks", 0)})) == [("asks", 1)]
        assert search.like(["Give a voucher for any delay."], 10) == []
        assert search.total == 44 and search.notes == []
        [case] = cases_of(search.fetch(["asks"])[0], among=[1])
        assert case.input.user_message == "I want these refunded"


@pytest.mark.parametrize(
    "text", ["def cancel_subscription(user):", "Subscriptions end at once.", "a dear plan"]
)
def test_a_turn_is_found_by_its_tool_and_by_the_talk_before_it(source, text):
    with open_search(configured(source)) as search:
        assert ("acts", 1) in places(search.like([text], 2))


def test_a_request_of_plain_words_finds_its_like(tmp_path):
    records = [*traffic(), talk("who", said("Who are you?")), talk("duty", said("Is it held by customs?"))]
    with open_search(configured(write_lines(tmp_path / "t.jsonl", records))) as search:
        assert places(search.like(["And who are you"], 1) + search.like(["Customs"], 1)) == [
            ("who", 0),
            ("duty", 0),
        ]


def test_the_share_is_zero_for_a_stray_word(source):
    with open_search(configured(source)) as search:
        assert search.share_like(["Parcels are tracked from the depot."]) == 40 / 44
        assert 0 < search.share_like([RULE]) < 0.05
        assert search.share_like(["Pets travel in a cage, never in a parcel."]) == search.share_like([]) == 0


@pytest.mark.parametrize(
    "text", ['refund" OR (', "NEAR(refund x) NOT ^*", "asked: refund\0\ud83d", "-refund'; --"]
)
def test_a_query_is_only_text(source, text):
    with open_search(configured(source)) as search:
        assert search.like([text], 1)[0].trace_id == "asks"


@pytest.mark.parametrize(
    ("rule", "about", "other"),
    [
        ("如果用户要求退款,请先核对订单日期。", "我想退款", "请问快递到哪了"),
        ("返金を求められた場合は、必ず確認してください。", "返金できますか", "住所を教えてください"),
        ("หากลูกค้าขอคืนเงินให้ตรวจสอบวันที่", "อยากได้คืนเงินค่ะ", "พัสดุอยู่ที่ไหน"),
        ("환불은 영수증이 필요합니다", "환불을 받고 싶어요", "택배가 어디에 있나요"),
        ("Возвраты оформляет менеджер", "Хочу узнать о возврате", "Где посылка"),  # noqa: RUF001
        ("Prüfe bei Überweisungen das Datum", "Meine uberweisung fehlt", "Wo ist das Paket"),
    ],
)
def test_any_script_is_searched(tmp_path, rule, about, other):
    records = [*(trace(n, input=other) for n in range(30)), trace(99, input=about)]
    with open_search(configured(write_lines(tmp_path / "t.jsonl", records))) as search:
        assert search.like([rule], 1)[0].trace_id == "t99"


def test_slices_are_walked_in_an_order_that_only_the_seed_changes(tmp_path):
    records = [
        talk(f"t{n}", said("Hi"), said("Go", tool="pay" if n < 3 else None), tags=["web"], plan=n % 2)
        for n in range(20)
    ]

    def walk(records, seed):
        raw = configured(write_lines(tmp_path / "t.jsonl", records), seed=seed).model_dump(exclude_unset=True)
        with open_search(load_config(raw | {"decision": {"slice_key": "plan"}})) as search:
            assert search.slices == {
                "tag:web": 20,
                "metadata.plan:0": 10,
                "metadata.plan:1": 10,
                "tool:pay": 3,
            }
            assert sorted(places(search.within("tool:pay", 9, {"t1"}))) == [("t0", 1), ("t2", 1)]
            assert search.within("tag:none", 9) == []
            assert search.within(None, 99) == search.within("tag:web", 99)
            return places(search.within(None, 99))

    order = walk(records, 0)
    assert order == walk(records[::-1], 0) != walk(records, 1)
    assert len(set(order)) == 40 and len(dict(order[:20])) == 20 and set(dict(order[:20]).values()) == {0, 1}


def test_only_the_rarest_of_too_many_slices_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "MOST_SLICES", 10)
    records = [trace(n, tags=["web", f"u{n}"]) for n in range(30)]
    with open_search(configured(write_lines(tmp_path / "t.jsonl", records))) as search:
        assert search.slices["tag:web"] == 30 and len(search.slices) <= 10 and "rarest" in search.notes[0]


def test_only_turns_that_the_config_would_replay_are_searched(tmp_path):
    path = write_lines(
        tmp_path / "t.jsonl", [talk("t", said("Card refund"), said("Card lost"), said("Card fee"))]
    )
    last = {"path": str(path), "turns": "last"}
    for config, turn in ((configured(path, "text:lost"), 1), (configured(last), 2)):
        with open_search(config) as search:
            assert places(search.like(["card"], 9)) == [("t", turn)]


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz", "t.json", "odd.jsonl"])
def test_a_fetched_trace_is_whole(tmp_path, name):
    records = traffic(1500, timestamp=ago(days=1), metadata={"a": [1]}, session_id="s")
    records += (
        [{"question": "No id"}, trace(-1, input='[{"role": "user", "content": "Hi"}]')]
        if "odd" in name
        else []
    )
    text = json.dumps(records) if name == "t.json" else "".join(json.dumps(r) + "\n" for r in records)
    (path := tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    whole = read(path)[::-499]
    with open_search(configured(path)) as search:
        assert search.total == len(records) and search.fetch(ids(whole)) == whole
        with pytest.raises(SourceError, match="no longer"):
            search.fetch(["gone"])
    assert list(tmp_path.iterdir()) == [path]


def test_nothing_is_read_until_asked_and_a_changed_file_is_refused(tmp_path):
    with open_search(configured(path := tmp_path / "t.jsonl")) as search:
        write_lines(path, traffic())
        assert search.total == 40
        write_lines(path, traffic()[::-1])
        with pytest.raises(SourceError, match="changed during the run"):
            search.fetch(["t3"])


@pytest.mark.parametrize("fault", [{"tools": [1]}, {"messages": 5}])
def test_a_malformed_trace_is_never_a_hit(tmp_path, fault):
    path = write_lines(tmp_path / "t.jsonl", [*traffic(), talk("bad", said("Refund")) | fault])
    with open_search(configured(path)) as search:
        assert search.like([RULE], 5) == []


def test_a_provider_is_called_once(monkeypatch):
    records = iter([*traffic(), talk("r", said("Refund"))])
    monkeypatch.setitem(sys.modules, "searched", SimpleNamespace(traces=lambda: records))
    config = configured({"adapter": "python", "traces_provider": "python:searched:traces"})
    with open_search(config, sample=open_sample(config)) as search:
        assert places(search.like([RULE], 5)) == [("r", 0)]


@pytest.fixture
def busy(monkeypatch):
    """A project whose rare traces are older than any that a short scan reaches."""
    old = {"timestamp": ago(hours=1, seconds=30)}
    rare = [
        talk("word", said("A refund"), **old),
        talk("tool", said("Yes", tool="pay"), **old),
        talk("tag", said("Hi"), tags=["vip"], **old),
        talk("other", said("A refund"), tags=["test"], **old),
    ]
    with Langfuse([*traffic(300, timestamp=ago(hours=1)), *rare]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize("max_scan", [2000, 20])
def test_langfuse_is_searched_in_few_requests(busy, max_scan):
    config = configured({"adapter": "langfuse", "max_scan": max_scan}, "not-tag:test", limit=2)
    sample, before = open_sample(config), len(busy.requests)
    with open_search(config, sample=sample) as search:
        assert places(search.like([RULE], 5)) == [("word", 0)] and search.share_like([RULE]) > 0
        assert places(search.within("tool:pay", 5) + search.within("tag:vip", 5)) == [("tool", 0), ("tag", 0)]
        assert search.fetch(["word"])[0].messages[1]["content"] == "A refund"
        assert (search.total == 303) == (max_scan == 2000) == (not search.notes)
        assert len(busy.requests) - before <= 10
        for number in range(30):
            search.within(f"tag:t{number}", 1)
        assert len(busy.requests) - before <= 17


@pytest.mark.parametrize("server", [{"text_search": False}, {"legacy": True}])
def test_a_server_without_text_search_is_searched_as_far_as_scanned(busy, server):
    vars(busy).update(server)
    with open_search(configured({"adapter": "langfuse", "max_scan": 20})) as search:
        assert search.like([RULE], 5) == [] and search.like(["parcel"], 1)
        assert "max_scan" in search.notes[0] and "could not answer" in search.notes[1]


@pytest.mark.parametrize("max_scan", [2000, 20])
def test_a_text_filter_finds_rare_words_in_langfuse(busy, max_scan):
    sample = open_sample(
        configured({"adapter": "langfuse", "max_scan": max_scan}, "text:REFUND,not-tag:test")
    )
    assert ids(sample.take("baseline", 9)) == ["word"]


class Phoenix(StandIn):
    """Twenty traces, of which only the oldest calls the tool `pay`."""

    def handle(self, request):
        query, route = request.query, request.path.rpartition("/")[2]
        if route == "arize_phoenix_version":
            return Reply(b"20.0.0")
        if route == "traces" and query["end_time"][0] < ago(hours=1):
            return Reply({"data": [], "next_cursor": None})
        numbers = [19] if query.get("name") == ["pay"] else map(int, query.get("trace_id", ()))
        rows = {
            "traces": [{"trace_id": str(n)} for n in range(20)][: int(query.get("limit", [0])[0])],
            "spans": [span for number in numbers for span in self._spans(number)],
        }
        return Reply({"data": rows.get(route, []), "next_cursor": None})

    def _spans(self, number):
        for name, kind in [("chat", "AGENT"), ("pay", "TOOL")][: 2 if number == 19 else 1]:
            yield {
                "name": name,
                "context": {"trace_id": str(number), "span_id": f"{name}{number}"},
                "parent_id": f"chat{number}" if kind == "TOOL" else None,
                "span_kind": kind,
                "attributes": {"input.value": "Hi", "output.value": "Hello"},
                **dict.fromkeys(("start_time", "end_time"), ago(hours=1)),
            }


def test_phoenix_is_asked_for_a_rare_tool(monkeypatch):
    pytest.importorskip("phoenix.client")
    with Phoenix() as server:
        monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
        with open_search(configured({"adapter": "phoenix", "max_scan": 3})) as search:
            assert "tool:pay" not in search.slices and search.like(["hello"], 9)
            assert places(search.within("tool:pay", 5)) == [("19", 0)]
            assert "of the server's traces" in search.notes[0]


@pytest.mark.skipif(not INTENTS.exists(), reason="needs the shared data")
def test_most_hits_for_a_rule_have_the_intent_that_it_names(tmp_path):
    rows = list(csv.DictReader(INTENTS.read_text(encoding="utf-8").splitlines(keepends=True)))
    path = write_lines(tmp_path / "t.jsonl", [trace(n, input=row["text"]) for n, row in enumerate(rows)])
    with open_search(configured(path)) as search:
        right = [
            rows[int(hit.trace_id[1:])]["category"] == intent
            for intent in {row["category"] for row in rows}
            for hit in search.like([f"If the customer asks about {intent}, follow the special procedure."], 4)
        ]
    assert fmean(right) > 0.7
