import pytest

from whatifd.traces.json_text import json_value, json_values


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"\ud83d\ude00 \ud83d"', "\N{GRINNING FACE} ?"),
        (r'"\uDE00\ud83d\ud83d\ude00"', "??\N{GRINNING FACE}"),
        (r'"C:\\ud83d\\\ud83d"', "C:\\ud83d\\?"),
        ('[NaN, -Infinity, "NaN"]', [None, None, "NaN"]),
    ],
)
def test_what_programs_write_is_read(text, value):
    assert json_value(text) == value


def test_values_that_follow_one_another_keep_their_lines():
    assert list(json_values("\n[\n1] 2\n\n3\n")) == [(1, [1]), (2, 2), (4, 3)]
