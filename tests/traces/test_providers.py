import sys

import pytest

from tests.traces.helpers import configured, ids
from whatifd.errors import SourceError
from whatifd.traces.adapters import iter_traces, open_sample, source_urls

MODULE = """
from datetime import datetime
from whatifd.traces.trace import Trace

def traces():
    yield Trace(trace_id="a", input="Hi", timestamp=datetime(2027, 1, 1), metadata={"odd": {1}})
    yield {"id": 2, "question": "Yo", "timestamp": datetime(2027, 1, 2)}

async def later():
    for trace in traces():
        yield trace

def spans():
    from opentelemetry.sdk.trace import TracerProvider

    tracer = TracerProvider().get_tracer("agent")
    said = {"openinference.span.kind": "AGENT", "input.value": "Hi", "output.value": "Hello"}
    with tracer.start_as_current_span("agent", attributes=said) as root:
        with tracer.start_as_current_span("http") as child:
            pass
    return [child, root]

def broken():
    yield {"input": "Hi"}
    raise KeyError("SECRET")

def exits():
    raise SystemExit(0)

def words():
    return ["SECRET"]
"""


@pytest.fixture(autouse=True)
def _module(tmp_path, monkeypatch):
    (tmp_path / "my_source.py").write_text(MODULE, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("my_source", None)


def provider(name, key="traces_provider", adapter="python"):
    return configured({"adapter": adapter, key: f"python:my_source:{name}"}, "since:2020-01-01")


@pytest.mark.parametrize("name", ["traces", "later"])
def test_a_callable_yields_traces_or_dicts(name):
    found = sorted(open_sample(provider(name)).take("baseline", 9), key=lambda trace: trace.timestamp)
    assert ids(found) == ["a", "2"]
    assert found[0].metadata == {"odd": [1]}


@pytest.mark.parametrize("adapter", ["python", "phoenix"])
def test_a_callable_yields_spans(adapter):
    config = provider("spans", "spans_provider", adapter)
    [found] = iter_traces(config)
    assert [message["content"] for message in found.messages] == ["Hi", "Hello"]
    assert source_urls(config) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("broken", r"KeyError at my_source\.py:\d+"),
        ("exits", "SystemExit"),
        ("words", "item 1: this is a str"),
    ],
)
def test_a_failing_callable_is_named_without_its_text(name, cause):
    with pytest.raises(SourceError, match=cause) as error:
        open_sample(provider(name))
    assert "SECRET" not in str(error.value)
