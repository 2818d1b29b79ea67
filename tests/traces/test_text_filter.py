"""The filter terms `text:` and `not-text:`."""

import pytest
from click.testing import CliRunner

from tests.traces.helpers import configured, ids, read, trace, write_lines
from tests.traces.test_search import said, talk
from whatifd.cli.traces import command
from whatifd.config.filter import parse_filter
from whatifd.errors import ConfigError
from whatifd.traces.adapters import open_sample
from whatifd.traces.turns import turns_with_text


@pytest.mark.parametrize(
    ("terms", "matching", "other"),
    [
        ("text:refund", "REFUNDED, I hope", "Where is it?"),
        ("Text:car", "My cars", "My card, a scar"),
        ("text:cancel*", "A cancellation", "Uncancelled"),
        ("text:lost card", "I lost\n cards", "The card is lost"),
        ("text:lost,text:card", "The card is lost", "I am lost"),
        ('text:"yes, please"|"a|b"', "Either a|b", "yes please, b"),
        ("text:$5.00 (net)", "Only $5.00 (net)", "Only $5x00 net"),
        ("text:can't", "I can\u2019t pay", "I can pay"),
        ("text:STRASSE", "Die Straße", "Die Gasse"),
        ("text:café", "Cafe\u0301!", "Tea"),
        ("text:退款", "我想退款了", "我想退货"),
        ("text:pin", "私の\uff30\uff29\uff2eを忘れた", "spinです"),
        ("text:คืนเงิน", "ขอคืนเงินค่ะ", "ขอบคุณ"),
        ("not-text:test|demo", "The latest", "A Test"),
    ],
)
def test_words_are_found_in_the_users_message(tmp_path, terms, matching, other):
    records = [trace(0, input=matching), trace(1, input=other, output=matching, system_prompt=matching)]
    sample = open_sample(configured(write_lines(tmp_path / "t.jsonl", records), terms))
    assert ids(sample.take("baseline", 9)) == ["t0"]


@pytest.mark.parametrize("terms", ["text:", 'text:" "', "not-text:a|*", "text:a text:b"])
def test_a_term_without_words_is_refused(terms):
    with pytest.raises(ConfigError):
        parse_filter(terms)


def test_the_matching_turns_are_named(tmp_path):
    turns = said("My card"), said("Hello"), said("A lost card"), [{"role": "user", "content": "Bye"}]
    [found] = read(write_lines(tmp_path / "t.jsonl", [talk("t", *turns)]))
    expected = {"text:card": [0, 2], "text:card,text:lost": [2], "text:bye": [], "tag:card": []}
    assert {terms: turns_with_text(found, parse_filter(terms)) for terms in expected} == expected


def test_the_command_counts_what_each_term_leaves(tmp_path):
    path = write_lines(tmp_path / "t.jsonl", map(trace, range(3)))
    result = CliRunner().invoke(command, [str(path), "--filter", "text:Question,not-text:2"])
    assert "text:Question leaves 3, then not-text:2 leaves 2" in result.output


@pytest.mark.parametrize("words", ["a|\u201clost card\u201d", "'lost card'", "a OR b", "-refund", "*fund"])
def test_the_syntax_of_a_search_engine_is_refused_unless_it_is_quoted(words):
    with pytest.raises(ConfigError, match="just as it is written"):
        parse_filter(f"text:{words}")
    assert parse_filter(f'text:"{words}"')[0].values == (words,)
