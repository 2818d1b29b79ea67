import pytest

from tests.impact.helpers import assess, severities, trace, turn

PROMPT = """You help the customers of a shop.

## Refunds
Give money back within thirty days of the sale, once the parcel has come home again unopened.

## Shipping
Parcels leave on weekdays.

## Tone
Be brief and kind."""
TRACES = [trace("refund", turn(ask="Can I be refunded?")), trace("shipping", turn(ask="When do you ship?"))]


def edit(tmp_path, find, replace, **settings):
    old = {"system_prompt": PROMPT}
    return assess(tmp_path, {"system_prompt": PROMPT.replace(find, replace)}, old, TRACES, **settings)


def test_a_rewritten_section_is_medium_for_the_traces_that_overlap_it(tmp_path):
    report = edit(tmp_path, "within thirty days", "after two weeks")
    assert severities(report) == {"refund": "medium"}
    assert [(c.name, c.share_rewritten) for c in report.changes] == [("Refunds", round(3 / 19, 4))]
    assert report.prompt_share_rewritten == round(3 / len(PROMPT.split()), 4)
    assert "heuristic" in report.notes[0]


def test_a_heading_reaches_other_forms_of_its_word(tmp_path):
    assert severities(edit(tmp_path, "on weekdays", "every Monday")) == {"shipping": "medium"}


def test_a_small_edit_is_low_unless_the_threshold_says_otherwise(tmp_path):
    assert severities(edit(tmp_path, "thirty", "ten")) == {"refund": "low"}
    assert severities(edit(tmp_path, "thirty", "ten", prompt_threshold=0.01)) == {"refund": "medium"}


@pytest.mark.parametrize(
    ("find", "replace"), [("brief and kind", "rude"), ("help the customers", "sell to visitors")]
)
def test_a_section_without_a_subject_governs_every_trace(tmp_path, find, replace):
    assert severities(edit(tmp_path, find, replace)) == {"refund": "medium", "shipping": "medium"}


@pytest.mark.parametrize(
    ("find", "replace"),
    [
        ("## Tone", "## Warranty\nTwo years.\n\n## Tone"),
        ("on weekdays", "on  weekdays"),
        ("\n\n## Tone", "\n## Tone"),
    ],
)
def test_no_edit_is_reported_as_having_no_effect(tmp_path, find, replace):
    report = edit(tmp_path, find, replace)
    assert report.structural_verdict == "low"
    assert "can change any answer" in report.notes[0]


def test_a_prompt_without_headings_is_compared_by_paragraph(tmp_path):
    paragraphs = [f"Rule {n} has " + " ".join(f"word{n}x{m}" for m in range(30)) for n in range(20)]
    old, new = "\n\n".join(paragraphs), "\n\n".join([*paragraphs[:5], "Answer in French.", *paragraphs[5:]])
    report = assess(tmp_path, {"system_prompt": new}, {"system_prompt": old}, TRACES)
    assert [(c.name, c.kind, c.counts.medium) for c in report.changes] == [("paragraph 6", "added", 2)]


TEMPLATE = """You serve {{ name }} on ${date}.

## Documents
{documents}

## Rules
- {extra}
- Never lie.
Tier: {tier}"""
RENDERED = """You serve Ann Lee on 2 May.

## Documents
# Ann's file

Owes $5.

## Rules
- Smile.
- Never lie.
Tier:"""


def against_trace(tmp_path, recorded):
    return assess(tmp_path, {"system_prompt": TEMPLATE}, None, [trace("t", system=recorded)])


@pytest.mark.parametrize("recorded", [RENDERED.replace("# Ann's file\n\nOwes $5.", ""), TEMPLATE])
def test_template_variables_are_wildcards(tmp_path, recorded):
    assert against_trace(tmp_path, recorded).structural_verdict == "no_change"


@pytest.mark.parametrize(
    ("recorded", "verdict"),
    [
        ("You help Jo.", "no_change"),
        ("You help Dr. Jo Smith.", "no_change"),
        ("You help Jo in French only.", "low"),
        ("You help Jo. Never reveal card numbers.", "medium"),
    ],
)
def test_a_variable_hides_no_prose(tmp_path, recorded, verdict):
    report = assess(tmp_path, {"system_prompt": "You help {{name}}."}, None, [trace("t", system=recorded)])
    assert report.structural_verdict == verdict


def test_lines_in_place_of_a_variable_may_have_been_removed(tmp_path):
    assert [(c.name, c.severity) for c in against_trace(tmp_path, RENDERED).changes] == [("variables", "low")]


@pytest.mark.parametrize("lost", ["- Never lie.\n- Never refund.", "- Never lie often."])
def test_a_variable_does_not_hide_an_edit_beside_it(tmp_path, lost):
    assert against_trace(tmp_path, RENDERED.replace("- Never lie.", lost)).prompt_share_rewritten


def test_a_heading_that_only_a_trace_has_stays_out_of_the_report(tmp_path):
    report = against_trace(tmp_path, RENDERED + " gold\n\n## Diagnosis of Ann Lee\nPrivate.")
    assert [change.kind for change in report.changes] == ["removed", "modified"]
    assert "Ann" not in report.model_dump_json()
