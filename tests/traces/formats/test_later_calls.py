from tests.traces.formats.builders import ASKS, SAID, USER, inference, langfuse, otlp, span, step
from tests.traces.formats.checks import read


def test_a_hand_off_is_a_later_call_under_the_next_agents_prompt():
    def later_prompts(second):
        handed = {"role": "user", "content": "Take over from the router."}
        first = step("GENERATION", [{"role": "system", "content": "Route it."}, USER], ASKS)
        then = step("GENERATION", [{"role": "system", "content": second}, handed], SAID)
        (trace,) = read([langfuse(first, step("TOOL", {"order": 7}, "ok", name="lookup"), then)])
        return [(call.after, call.system_prompt) for call in trace.later_calls]

    assert later_prompts("Track parcels.") == [(2, "Track parcels.")]
    assert later_prompts("Route it.") == []


def test_a_score_on_one_turns_span_is_about_that_turn():
    scored = {"annotations": [{"name": "quality", "result": {"score": 0}}]}
    again = inference([USER, SAID, {"role": "user", "content": "And order 8?"}], answer="Lost.")
    spans = [span(inference([USER]), 1), span(again, 2, **scored)]
    assert [trace.score_turns for trace in read([otlp(*spans)])] == [{"quality": 1}]
    root = span({}, 0, **scored)
    spans = [span(inference([USER]), 1, parentSpanId="s0"), span(again, 2, parentSpanId="s0")]
    assert [trace.score_turns for trace in read([otlp(root, *spans)])] == [{}]
