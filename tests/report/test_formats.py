import csv
import io
import json
import re
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.conftest import ROOT
from tests.report.samples import full_report, with_everything
from whatifd import Report, WhatifdError
from whatifd.report import junit, spreadsheet, text
from whatifd.report.privacy import apply_profile

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = "![x](//e/x) <b> | `` @team\n::error::a\n/merge \x1b[2J [red] ##[error] ]]> \x00 \u202e\\|"
PIECES = [*"`*_[]()<>|\\#-+=!~$&@:/. \n\t1a", "```", "&amp;", "www.", "https://", "    ", "---", "1. "]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@pytest.fixture(scope="module")
def awkward():
    return with_everything(full_report(note=AWKWARD, label=AWKWARD), AWKWARD, AWKWARD)


def inline(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or ()]


@settings(max_examples=400, deadline=None)
@given(texts)
@example("-- -")
@example("1) a")
def test_escaped_markdown_reads_as_the_text(source):
    escaped = text.markdown(source)
    assert {token.type for token in PARSER.parse(escaped)} <= {"paragraph_open", "inline", "paragraph_close"}
    assert {token.type for token in inline(escaped)} <= {"text"}
    shown = "".join(token.content for token in inline(escaped))
    assert shown.replace("\u2060", "").split() == source.split()
    assert not re.search(r"[@#]\w|://|\bwww\.", shown)


@settings(max_examples=400, deadline=None)
@given(texts, st.sampled_from([text.markdown, text.code, text.prose]))
@example("a\\|b", text.code)
def test_a_cell_stays_in_its_column(source, escape):
    table = "\n".join(text.table(["a", "b"], [[escape(source), "end"]]))
    assert inline(table)[-1].content == "end"
    assert {token.type for token in inline(table)} <= {"text", "code_inline"}
    assert not any(re.search(r"@\w", token.content) for token in inline(table) if token.type == "text")


def test_users_text_adds_no_markup_to_markdown(awkward):
    markdown = awkward.to_markdown()
    tokens = inline(markdown)
    assert {token.type for token in tokens}.isdisjoint({"image", "html_inline"})
    assert all(t.attrs["href"].startswith("https://tracer.example/") for t in tokens if t.type == "link_open")
    assert not any("@team" in token.content for token in tokens if token.type == "text")
    tags = {
        tag
        for t in PARSER.parse(markdown)
        if t.type == "html_block"
        for tag in re.findall(r"<(\w+)", t.content)
    }
    assert tags == {"details", "summary"}
    assert not re.search(r"(?m)^\s*::|##\[|[\x00\x1b\u202e]", markdown)


def test_users_text_is_no_command_in_a_terminal_or_a_log(awkward):
    summary = str(awkward)
    assert "[red]" in summary and r"\x1b[2J" in summary
    assert not re.search(r"(?m)^\s*::|##\[|[\x00\x1b\u202e]", summary)


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\t="])
def test_an_id_is_no_formula_in_csv(start):
    rows = list(csv.DictReader(io.StringIO(spreadsheet.render(full_report(label=f"{start}1+1;=2,")))))
    assert len(rows) == 40
    assert all(row["trace_id"].startswith(f"'{start}1+1;=2,") for row in rows)
    assert f"'{start}1+1;=2,grounded.candidate" in rows[0]


def test_csv_has_each_trace_as_numbers():
    rows = {row["trace_id"]: row for row in csv.DictReader(io.StringIO(spreadsheet.render(full_report())))}
    assert (rows["t0"]["delta"], rows["t0"]["movement"], rows["t0"]["tone.candidate"]) == (
        "-1.0",
        "worse",
        "1.0",
    )
    assert (rows["t16"]["candidate"], rows["t16"]["failures"]) == ("", "candidate:runner_exception")


@pytest.mark.parametrize(
    ("verdict", "counts"), [("ship", "0 0 0"), ("dont_ship", "17 0 1"), ("inconclusive", "0 1 0")]
)
def test_junit_fails_only_with_the_verdict(verdict, counts):
    report = full_report(verdict, label=AWKWARD)
    assert report.verdict_state == verdict
    suite = ElementTree.fromstring(junit.render(report).encode()).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["41", *counts.split()]
    assert all("<b> |" in case.get("classname") for case in suite)


def test_config_lines_are_shown_as_code():
    report = full_report()
    assert "```yaml\ntarget:\n  repeats: 2\n```" in report.to_markdown()
    assert "<code>target:\n  repeats: 2</code>" in report.to_html()
    assert "\n    target:\n      repeats: 2\n" in str(report)


def test_every_readable_format_discloses_the_method():
    report = apply_profile(full_report(), "minimal")
    method = report.methodology
    for page in (report.to_markdown(), report.to_html().replace("&#39;", "'")):
        for sentence in (method.control.description, method.causal_claim_scope, *method.limitations):
            assert sentence in page


def test_json_matches_its_schema_and_reads_back(tmp_path, awkward):
    jsonschema.validate(json.loads(awkward.to_json()), Report.model_json_schema())
    (tmp_path / "r.json").write_text(awkward.to_json(), encoding="utf-8-sig", newline="\r\n")
    assert Report.load(tmp_path / "r.json") == awkward


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "not valid JSON"),
        (b'{"schema_version": 1, "summary": "PRIVATE', "not valid JSON"),
        (b"[" * 5000, "not valid JSON"),
        (b'["PRIVATE"]', "no schema_version"),
        (b'{"schema_version": 2}', "schema_version 2, and this whatifd reads 1"),
        (b'{"schema_version": 1, "verdict_state": "PRIVATE"}', "verdict_state: Input should be 'ship'"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_a_report_is_named(tmp_path, content, complaint):
    (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(WhatifdError, match=complaint) as raised:
        Report.load(tmp_path / "r.json")
    assert "r.json" in str(raised.value) and "PRIVATE" not in str(raised.value)


@pytest.mark.parametrize(
    ("verdict", "title"), [("dont_ship", "Don't Ship"), ("inconclusive", "Inconclusive")]
)
def test_assert_ship_fails_with_the_summary(verdict, title):
    full_report("ship").assert_ship()
    report = full_report(verdict)
    with pytest.raises(AssertionError) as raised:
        report.assert_ship()
    assert str(raised.value).startswith(f"{title}: {report.summary}\n  Next: ")
    assert len(repr(report)) < 400


def test_the_docs_name_every_json_field():
    page = (ROOT / "docs/reports.md").read_text(encoding="utf-8")
    assert [name for name in Report.model_fields if f"`{name}`" not in page] == []
