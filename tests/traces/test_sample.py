from collections import Counter
from statistics import fmean, pvariance

import pytest

from tests.traces.helpers import CONVERSATION, ago, configured, ids, trace, write_lines
from whatifd.config import load_config
from whatifd.config.filter import has_term
from whatifd.errors import ConfigError, SourceError
from whatifd.traces.adapters import open_sample

TRACES = [
    trace(1, scores={"q": 0.8}, timestamp=ago(hours=1), tags=["vip"], name="a, b", model="anthropic/haiku"),
    trace(2, scores={"q": True}, timestamp=ago(days=3), environment="prod", metadata={"n": 1.0, "on": True}),
    trace(3, scores={"q": 0.2}, timestamp="2020-05-05T23:00:00", release="v2", metadata={"a": {"b": ["x"]}}),
    trace(4, tags=["failure", "eu"], messages=CONVERSATION, model="opus"),
]


@pytest.fixture(params=["t.jsonl", "t.json"])
def path(tmp_path, request):
    """JSON Lines get a header scan, and a JSON array is read whole."""
    return write_lines(tmp_path / request.param, TRACES if request.param == "t.jsonl" else [TRACES])


def picked(config, cohort="baseline", **options):
    return "".join(sorted(ids(open_sample(config, **options).take(cohort, 99)))).replace("t", "")


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        None: "12",
        "all": "1234",
        "score-above:0.8": "2",
        "score-below:0.8": "3",
        " Score-Above: 0.1 , score-below:1,": "13",
        "since:12h": "1",
        "since:1w,until:2d": "2",
        "since:2020-05-05,until:2020-05-05": "3",
        "until:2020-05-06T02:00:00+02:00": "3",
        "tag:vip|eu": "14",
        "not-tag:vip,not-tag:eu": "23",
        'name:"a, b"': "1",
        "environment:prod": "2",
        "release:v2": "3",
        "model:haiku|anthropic/opus": "14",
        "tool:lookup": "4",
        "metadata.n:1,metadata.on:true": "2",
        "metadata.a.b:x": "3",
    }.items(),
)
def test_each_term(path, text, expected):
    assert picked(configured(path, text)) == expected


def test_cohorts_never_overlap(path):
    for baseline, failure, expected in [
        (None, "", ("34", "12")),
        ("all", "", ("34", "12")),
        ("score-above:0", "tag:vip", ("1", "23")),
        (None, "tag:vip", ("1", "2")),
    ]:
        config = configured(path, baseline, failure)
        assert (picked(config, "failure"), picked(config)) == expected
    assert {t.cohort for t in open_sample(config).take("failure", 9)} == {"failure"}
    with pytest.raises(SourceError, match="baseline cohort is empty: 'not in the failure cohort'"):
        open_sample(configured(path, "tag:vip", "all"))


def test_affected(path):
    def severity(found):
        return {"t1": "high", "t2": "medium", "t3": "low"}.get(found.trace_id)

    assert picked(configured(path, "affected:high"), affected=severity) == "1"
    assert picked(configured(path, "affected:medium"), affected=severity) == "12"
    with pytest.raises(ConfigError, match=r"impact\.manifest"):
        open_sample(configured(path, "affected:high"))
    assert has_term("tag:a,affected:high", "affected")
    assert not has_term("tag:affected", "affected")


def test_an_empty_cohort_names_the_term(path):
    with pytest.raises(SourceError, match="'tag:eu' matched none of the 2 traces"):
        open_sample(configured(path, "since:7d,tag:eu,name:x"))


def test_several_scores_need_a_name_only_where_scores_are_read(tmp_path):
    path = write_lines(tmp_path / "t.jsonl", [trace(1, scores={"a": 1, "b": 0}), trace(2, scores={"b": 1})])
    for name in (None, "c"):
        with pytest.raises(SourceError, match="a, b"):
            open_sample(configured(path, score_name=name))
    assert picked(configured(path, score_name="b")) == "2"
    assert picked(configured(path, "all")) == "12"


def test_the_order_is_seeded_and_survives_new_traffic_file_order_and_larger_counts(tmp_path):
    def first(numbers, count=40, **selection):
        path = write_lines(tmp_path / "t.jsonl", map(trace, numbers))
        return ids(open_sample(configured(path, limit=5, **selection)).take("baseline", count))

    sample = first(range(900))
    assert first(reversed(range(900))) == sample
    assert len(set(first(range(900), seed=1)) & set(sample)) < 8
    assert len(set(first(range(990))) & set(sample)) >= 30
    everything = first(range(900), 5000)
    assert (everything[:40], len(set(everything))) == (sample, 900)


def test_numbered_ids_are_sampled_as_random_draws_would_be(tmp_path):
    path = write_lines(tmp_path / "t.jsonl", map(trace, range(100, 200)))
    samples = [ids(open_sample(configured(path, limit=20, seed=s)).take("baseline", 20)) for s in range(400)]
    times = Counter(trace_id for sample in samples for trace_id in sample)
    assert sum((n - 80) ** 2 / 64 for n in times.values()) < 150  # Chi-squared, 99 degrees of freedom.
    for in_half in (lambda n: n < 150, lambda n: n % 2):
        counts = [sum(in_half(int(trace_id[1:])) for trace_id in sample) for sample in samples]
        assert fmean(counts) == pytest.approx(10, abs=0.4)
        assert pvariance(counts) == pytest.approx(20 * 0.25 * 80 / 99, rel=0.25)  # Hypergeometric.


def test_unreplayable_traces_are_passed_over_and_counted(tmp_path):
    deep = []
    for _ in range(250):
        deep = [deep]
    records = [
        trace(1),
        trace(2),
        trace(3, metadata={"k": deep}),
        *({"trace_id": f"x{n}"} for n in range(400)),
    ]
    sample = open_sample(configured(write_lines(tmp_path / "t.jsonl", records), limit=3))
    assert sorted(ids(sample.take("baseline", 3))) == ["t1", "t2"]
    assert Counter(sample.unreplayable.values()) == {
        "it has no user message": 400,
        "it is nested over 200 levels deep": 1,
    }
    with pytest.raises(SourceError, match="can be replayed: it has no user message"):
        open_sample(configured(write_lines(tmp_path / "t.jsonl", [trace(1, input="")])))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("score-abve:0.5", "Did you mean score-above:"),
        ("score>0.5", "not a filter term"),
        ("score-above:0,8", "decimal comma"),
        ("score-above:nan", "one number"),
        ("since:7", "7d"),
        ("since:01/02/2027", "2027-01-31"),
        ("tag:", "no value"),
        ("tag:a since:7d", "two terms"),
        ('name:"a', "never closed"),
        ("affected:all", "severity"),
    ],
)
def test_a_bad_filter_is_a_config_error(text, advice):
    with pytest.raises(ConfigError, match=rf"baseline_cohort\.filter: .*{advice}"):
        configured("t.jsonl", text)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ({}, "needs a path"),
        ({"adapter": "langfuse", "path": "a"}, "source.path: adapter: langfuse does not use"),
        ({"path": "a", "max_scan": 5, "project": "p"}, "(?s)source.max_scan: .*source.project: "),
        ({"traces_provider": "python:a:b"}, "set adapter: python"),
        ({"adapter": "python"}, "either traces_provider or spans_provider"),
        ({"adapter": "phoenix", "spans_provider": "python:a:b", "project": "p"}, "no effect"),
        ({"adapter": "phoenix", "format": "otel"}, "format has an effect only"),
        ({"path": "a", "format": "otel", "fields": {"input": "q"}}, "no effect on format"),
        ({"path": "a", "format": "langfus"}, "Did you mean langfuse"),
        ({"path": "a", "fields": {"id": "n"}}, "Did you mean trace_id"),
        ({"path": "a", "fields": {"model": ["a", "b"]}}, "needs one name"),
    ],
)
def test_a_source_key_without_effect_is_a_config_error(source, advice):
    with pytest.raises(ConfigError, match=advice):
        load_config({"source": source})
