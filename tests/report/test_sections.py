import pytest

from tests.report.samples import full_report, with_everything
from whatifd import Report
from whatifd.report.privacy import apply_profile
from whatifd.report.result import BaseReport


def test_the_core_reads_any_report_without_its_sections(tmp_path):
    report, path = with_everything(full_report()), tmp_path / "report.json"
    path.write_text(report.to_json(), encoding="utf-8")
    core = BaseReport.load(path)
    assert (core.sections, core.traces) == ({}, report.traces)
    assert Report.load(path).sections == {"impact": report.impact, "history": report.history}


@pytest.mark.parametrize("profile", ["minimal", "default", "review", "forensic"])
def test_the_core_cuts_and_writes_sections_that_it_cannot_render(profile):
    report = with_everything(full_report(), note="Write to ann@example.com")
    written = apply_profile(BaseReport(**dict(report)), profile).to_json()
    assert written == apply_profile(report, profile).to_json()
    assert ("ann@example.com" in written) == (profile == "forensic")
