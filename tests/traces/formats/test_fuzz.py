"""Damaged records give traces or a SourceError, and nothing else."""

import contextlib
import copy
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.traces.formats import test_chat, test_langfuse, test_otel
from tests.traces.formats.checks import assert_plain
from tests.traces.formats.dialects import DIALECTS, OPENAI
from tests.traces.formats.scenario import RECORDED, recorded
from whatifd.errors import SourceError
from whatifd.traces.formats import assemble, detect, normalize_messages

CALL = test_otel.as_events(OPENAI, test_otel.FINAL)
SAMPLES = [
    *test_langfuse.EXPORTS.values(),
    *(recorded(path.stem) for path in sorted(RECORDED.iterdir())),
    *(
        [{"messages": messages}, test_chat.logged(messages, test_chat.FINAL)]
        for messages in DIALECTS.values()
    ),
    *(
        wrap("01", test_otel.START_NS, *CALL)
        for wrap in (test_otel.jaeger, test_otel.otlp_with_logs, test_otel.data_frame_csv)
    ),
]
WORDS = st.sampled_from(
    [
        *("role", "user", "assistant", "tool", "content", "type", "text", "id", "name", "input", "output"),
        *("messages", "message", "tool_calls", "function", "tool_use", "tool_result", "choices", "image"),
        *(
            "args",
            "kwargs",
            "data",
            "0",
            "1",
            "",
            "{",
            '"',
            "[[]]",
            "{'a': {1}}",
            "user: a",
            "1e999",
            "data: {}",
        ),
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def damage(value, junk, random):
    """`value` with one part replaced or added, perhaps inside a string of JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return json.dumps(damage(json.loads(value), junk, random))
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return value | junk if isinstance(value, dict) and isinstance(junk, dict) else junk
    keys = list(value) if isinstance(value, dict) else range(len(value))
    (key,) = random.choices(keys, [len(str(value[key])) ** 0.5 + 1 for key in keys])
    damaged = copy.copy(value)
    damaged[key] = damage(value[key], junk, random)
    return damaged


@settings(max_examples=600, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.integers(0, len(SAMPLES) - 1), st.lists(JUNK, min_size=1, max_size=6), st.randoms(use_true_random=True)
)
def test_only_source_errors_escape(index, junk, random):
    records, format = list(SAMPLES[index]), detect(SAMPLES[index][0])
    for piece in junk:
        at = random.randrange(len(records))
        damaged = damage(records[at], piece, random)
        records[at] = damaged if isinstance(damaged, dict) else records[at]
    for record in records:
        detect(record)
        with contextlib.suppress(SourceError):
            normalize_messages(record.get("messages"))
    with contextlib.suppress(SourceError):
        for trace in assemble(format, records):
            assert_plain(trace)
