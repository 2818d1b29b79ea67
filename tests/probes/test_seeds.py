import pytest

from whatifd.experiment.edits.hunks import hunks_between, lines_of
from whatifd.experiment.probes.change import hunk_seeds
from whatifd.experiment.probes.prompt_diff import prompt_edits
from whatifd.experiment.probes.seeds import MOST_EDITS, Plan, prompt_seeds, slice_seeds, tool_seeds

PROMPT = """# Shop

Greet the visitor. Parcels take two days. Never discuss rivals.

## Refunds
- They need a receipt, and the approval of whoever manages the store on the day
  on which the request is made.
- Pay in cash.
"""


def places(old, new):
    return [(edit.place, edit.old, edit.new) for edit in prompt_edits(old, new)]


def test_an_edit_is_a_sentence_or_a_whole_item_with_its_heading():
    new = PROMPT.replace("two days", "three days").replace("- Pay in cash.\n", "") + "\nVouchers expire."
    assert places(PROMPT, new) == [
        ("line 3 (changed)", "Parcels take two days.", "Parcels take three days."),
        ("line 8 (removed)", "- Pay in cash.", ""),
        ("line 9 (added)", "", "Vouchers expire."),
    ]
    assert "Refunds" in prompt_edits(PROMPT, new)[1].context


def test_wrapping_line_ends_and_order_are_no_edits():
    assert places(PROMPT, PROMPT.replace("day\n  on", "day on").replace("\n", "\r\n")) == []
    assert places("One rule.\nAnother.", "Another.\nOne rule.") == []


def test_text_without_spaces_is_cut_into_sentences():
    assert places("请保持礼貌。退款需要经理批准。回答要简短。", "请保持礼貌。回答要简短。") == [
        ("line 1 (removed)", "退款需要经理批准。", "")
    ]


def test_a_line_that_differs_in_each_trace_gives_one_seed():
    prompts = [(f"Customer: person{number}\nRefunds need a receipt.", "") for number in range(30)]
    assert [seed.label for seed in prompt_seeds(prompts)] == [
        "prompt line 2 (removed)",
        "prompt line 1 (removed)",
    ]


def test_a_rewritten_prompt_is_capped_evenly_and_widens_the_sweep():
    plan = Plan.capped(prompt_seeds([("", "\n".join(f"Rule {number}." for number in range(100)))] * 2))
    kept = [seed.label for seed in plan.seeds if seed.quota]
    assert (len(plan.seeds), len(kept), kept[-1]) == (100, MOST_EDITS, "prompt line 96 (added)")
    assert plan.sweep(sampled=30, screened=72).quota == 70


def test_a_changed_tool_gives_its_words_and_its_calls():
    def tool(name, description):
        return {"type": "function", "function": {"name": name, "description": description}}

    old, new = [tool("pay", "Refund an order."), tool("find", "")], [tool("pay", "Pay."), tool("find", "")]
    words, calls = tool_seeds(old, new)
    assert ("Refund an order." in words.texts[0], calls.slice) == (True, "tool:pay")


def test_a_long_hunk_is_cut_up():
    (hunk,) = hunks_between("a.py", "", "".join(f"x{number} = 1\n" for number in range(30)))
    assert [seed.label for seed in hunk_seeds(hunk, [])] == ["a.py:1", "a.py:13", "a.py:25"]


@pytest.mark.parametrize(
    ("path", "old"),
    [
        (
            "a.py",
            "def run(text):\n    if 'parcel' in text:\n        return 1\n    if 'refund' in text:\n       "
            " x = 0\n        return 30\n",
        ),
        ("a.json", '{\n  "parcel": {\n    "days": 2\n  },\n  "refund": {\n    "days": 30\n  }\n}\n'),
        ("a.md", "# Parcel\nTwo days.\n\n# Refund\nBe kind.\nWithin 30 days.\n"),
        ("a.toml", "[parcel]\ndays = 2\n[refund]\ndays = 30\n"),
        ("skills/refund.txt", "Be kind.\nWithin 30 days.\n"),
    ],
)
def test_a_hunk_is_about_what_encloses_it(path, old):
    new = old.replace("30", "3")
    (hunk,) = hunks_between(path, old, new)
    (seed,) = hunk_seeds(hunk, lines_of(new))
    words = " ".join(seed.texts).lower()
    assert "refund" in words and "parcel" not in words


def test_every_common_slice_is_tried_but_only_a_few_rare_ones():
    sizes = {f"tag:common{n}": 200 for n in range(40)} | {f"tag:rare{n}": 1 for n in range(2000)}
    tried = [seed.label for seed in slice_seeds(sizes, 10_000, {}, skip=()) if seed.quota]
    assert (sum("common" in name for name in tried), len(tried)) == (40, 52)
