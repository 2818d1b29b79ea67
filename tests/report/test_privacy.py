import pytest

from tests.report.samples import full_report, with_everything
from whatifd import Report
from whatifd.report.masking import mask
from whatifd.report.privacy import EXCERPT_CHARS, apply_profile
from whatifd.report.publish import keep_report, write_reports
from whatifd.verdict.records import Finding

ADDRESS, KEY, PHONE, MARKER = "jo.bloggs@mail.example", "sk-ant-api03-Zx81kQ", "+44 20 7946 0958", "XYZZY"
PLANTED = f"{MARKER} {ADDRESS} {KEY} {PHONE}"


def planted(note=PLANTED):
    report = with_everything(full_report(note=note), note)
    name = report.cohort_results[0].slices[0].name
    finding = Finding(code="slice_harmed", severity="degrades_trust", message=f"The cases in {name} fell.")
    return report.model_copy(update={"decision_findings": [report.decision_findings[0], finding]})


@pytest.fixture
def written(tmp_path):
    """Every format of a report under a profile, by its name."""

    def write(report, profile):
        cut = apply_profile(report, profile)
        paths = {kind: tmp_path / kind for kind in ("json", "md", "html", "junit", "csv")}
        write_reports(cut, paths)
        texts = {kind: path.read_text(encoding="utf-8") for kind, path in paths.items()}
        texts |= {"terminal": str(cut), "repr": repr(cut), "notebook": cut._repr_html_()}
        return {kind: text.replace("\u2060", "") for kind, text in texts.items()}

    return write


def holding(texts, secret):
    return {kind for kind, text in texts.items() if secret in text}


@pytest.mark.parametrize("profile", ["minimal", "default"])
def test_no_format_holds_content(written, profile):
    texts = written(planted(), profile)
    for secret in (MARKER, ADDRESS, KEY, PHONE, "voucher", "plan:pro"):
        assert holding(texts, secret) == set()
    assert "metadata.plan:(value 1)" in texts["terminal"]


def test_review_holds_masked_excerpts(written):
    texts = written(planted(), "review")
    assert holding(texts, f"order 3? {MARKER} [email] [key] [number]") >= {"json", "html"}
    assert "The voucher is invented" in texts["md"]
    for secret in (ADDRESS, KEY, PHONE):
        assert holding(texts, secret) == set()


def test_forensic_holds_everything(written):
    assert holding(written(planted(), "forensic"), f"order 3? {PLANTED}") == {
        "json",
        "md",
        "html",
        "notebook",
    }


@pytest.mark.parametrize("overhang", [3, 15, 30])
def test_an_excerpt_does_not_end_in_half_an_address(overhang):
    note = "word " * (EXCERPT_CHARS // 5 - 4) + "x" * overhang + f" {ADDRESS} " * 200
    evidence = apply_profile(full_report(size=6, note=note), "review").traces[0].evidence
    assert "jo.b" not in evidence.model_dump_json()
    assert evidence.input.endswith("[...]") and len(evidence.input) < EXCERPT_CHARS + 10


def test_minimal_names_no_trace():
    report = with_everything(full_report(size=200))
    minimal, default = (apply_profile(report, profile).to_json() for profile in ("minimal", "default"))
    assert '"t1"' in default
    assert '"t1"' not in minimal and '"t2"' not in minimal
    assert len(minimal) < len(default) / 10


def test_a_cut_report_cannot_claim_a_fuller_profile():
    assert apply_profile(apply_profile(planted(), "default"), "forensic").profile == "default"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("ANTHROPIC_API_KEY", "abc123def456", "abc123def456"),
        ("DB_PASSWORD", 'hunter"2\\two', 'hunter"2\\two'),
        ("DATABASE_URL", "postgres://app:s3cr3t-word@db/app", "s3cr3t-word"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic cGs6c2s3Nzc=,a=b", "cGs6c2s3Nzc="),
    ],
)
def test_a_credential_is_not_written_even_in_the_full_report(tmp_path, monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    kept = Report.load(keep_report(tmp_path, full_report(size=6, note=secret, label=secret)))
    assert kept.traces[0].evidence.input.endswith("? [credential]")
    assert repr(secret)[1:-1] not in repr(kept.model_dump())


def test_a_setting_is_not_taken_for_a_credential(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "baseline")
    monkeypatch.setenv("MAX_TOKENS", "12345678")
    report = apply_profile(full_report(size=6, note="12345678"), "forensic")
    assert "[credential]" not in report.to_json()


def test_a_password_in_the_source_or_runner_is_masked():
    report = full_report(
        size=6, source="https://me:pa55@tracer.example", runner="exec:agent --token=abcd1234"
    )
    runtime = apply_profile(report, "default").runtime
    assert (runtime.source, runtime.runner) == ("https://tracer.example", "exec:agent ...")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("mail o'neil+x@a.co.uk.", "mail [email]."),
        ("call (415) 555-0132 or 415.555.0132", "call [number] or [number]"),
        ('{"phone": "+14155550132"}', '{"phone": "[number]"}'),
        (r'"a\n415-555-0132\nsk-abcdefgh12"', r'"a\n[number]\n[key]"'),
        ("电话13800138000", "电话[number]"),
        ("Authorization: Bearer abc.def-1234567", "Authorization: Bearer [key]"),
        ('{"api_key": "letmein"}', '{"api_key": "[key]"}'),
        ("AKIAIOSFODNN7EXAMPLE ghp_0123456789abcdef", "[key] [key]"),
        *(
            (plain, plain)
            for plain in ("on 2027-01-02 09:30", "paid 12345.67", "a task-specific risk-based plan")
        ),
    ],
)
def test_masks(text, masked):
    assert mask(text) == masked


def test_half_an_emoji_does_not_lose_the_report(tmp_path):
    kept = Report.load(keep_report(tmp_path, full_report(size=6, note="cut \ud83d")))
    assert kept.traces[0].evidence.input.endswith("cut \ufffd")
    assert "cut \ufffd" in kept.to_html()
