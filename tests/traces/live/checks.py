from tests.traces.formats.checks import assert_scenario
from tests.traces.formats.scenario import MODEL, SCHEMA


def assert_instrumented(traces):
    """The traces that `instrumented` makes, without its evaluator's."""
    traces = sorted(traces, key=lambda trace: trace.timestamp)
    assert [trace.model_api or "openai-chat" for trace in traces] == ["anthropic", "openai-chat"]
    for trace in traces:
        assert_scenario(trace)
        assert (trace.name, trace.session_id, trace.tags) == ("support", "s1", ["team:billing"])
        assert (trace.model, trace.model_parameters, trace.unknown_settings) == (
            MODEL,
            {"max_tokens": 300},
            [],
        )
        assert [(t["function"]["name"], t["function"]["parameters"]) for t in trace.tools] == [
            ("find_order", SCHEMA)
        ]
        assert (trace.metadata["plan"], trace.scores["quality"]) == ("pro", 0.9)
        assert trace.usage["output_tokens"] == 40
