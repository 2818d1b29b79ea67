"""Splitting a prompt or a file into edits, and putting any mixture together again."""

from itertools import combinations

import pytest

from whatifd.changes.prose import gap_of, mixed_prose, prose_spans
from whatifd.changes.spans import edits_of, line_spans, mixed_lines

OLD = """\
You help a bank's customers.

## Cards
- Block a stolen card at once.
- A new card takes five days.
- Never ask for the PIN.

## Refunds
Refunds take a week.
"""
NEW = """\
You help a bank's customers.

## Cards
- Block a stolen card at once.
- A new card takes three days.
- Offer the premium plan.

## Refunds
Refunds take a week.

Sign off as Sam.
"""


def edits(old, new):
    return edits_of(prose_spans(old, new), "prompt", "p.md", is_file=True)


def without(old, new, *texts):
    dropped = [key for key, edit in edits(old, new).items() if any(text in edit.text for text in texts)]
    assert len(dropped) == len(texts)
    return mixed_prose(prose_spans(old, new), dropped, ending=gap_of(new))


def test_each_paragraph_and_item_is_an_edit_with_its_place():
    assert [(e.place, e.action, e.section) for e in edits(OLD, NEW).values()] == [
        ("p.md:5", "changed", "Cards"),
        ("p.md:6", "removed", "Cards"),
        ("p.md:6", "added", "Cards"),
        ("p.md:11", "added", "Refunds"),
    ]


def test_leaving_an_edit_out_restores_just_its_text():
    assert without(OLD, NEW) == NEW
    assert without(OLD, NEW, "three days") == NEW.replace("three", "five")
    assert without(OLD, NEW, "premium") == NEW.replace("- Offer the premium plan.\n", "")
    assert without(OLD, NEW, "Sam") == NEW.replace("\nSign off as Sam.\n", "")
    assert without(OLD, NEW, "three days", "PIN", "premium", "Sam") == OLD


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_mixture_has_each_line_on_a_line_of_its_own(ending):
    old, new = (text.rstrip().replace("\n", ending) for text in (OLD, NEW))
    spans, keys = prose_spans(old, new), list(edits(old, new))
    for dropped in (each for size in range(5) for each in combinations(keys, size)):
        assert set(mixed_prose(spans, dropped, ending="").splitlines()) <= {
            *OLD.split("\n"),
            *NEW.split("\n"),
        }


def test_a_prompt_of_one_paragraph_is_split_into_sentences():
    old, new = "Help people. Be brief.", "Help people. Use slang. Be brief. Never refund."
    assert [edit.text for edit in edits(old, new).values()] == ["Use slang.", "Never refund."]
    assert without(old, new, "Never refund.") == "Help people. Use slang. Be brief."


def test_text_that_moved_is_one_edit_and_a_renumbered_item_none():
    old, new = (
        "1. Greet.\n2. Look it up.\n3. Answer.\n4. Close.\n",
        "1. Look it up.\n2. Answer.\n3. Close.\n4. Greet.\n",
    )
    assert [(edit.action, edit.line) for edit in edits(old, new).values()] == [("moved", 4)]
    assert without(old, new, "Greet").count("Greet") == 1


def test_a_fenced_block_and_a_wrapped_sentence_are_one_edit_each():
    wrapped = "When the customer asks about a transfer that has not arrived, look\nat the account first."
    new = f"{OLD}\n{wrapped}\n\n```json\n{{\n}}\n```\n"
    assert [edit.place for edit in edits(OLD, new).values()] == ["p.md:11-12", "p.md:14-17"]


def test_code_is_split_into_hunks_and_keeps_its_bytes():
    old, new = "a = 1\r\nb = 2\r\nc = 3", "a = 9\r\nb = 2\r\nc = 3\r\nd = 4\r\n"
    spans = line_spans(old, new)
    first, last = edits_of(spans, "file", "a.py", is_file=True)
    assert mixed_lines(spans, []) == new
    assert mixed_lines(spans, [first]) == new.replace("9", "1")
    assert mixed_lines(spans, [last]) == "a = 9\r\nb = 2\r\nc = 3\r\n"
