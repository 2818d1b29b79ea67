import json
import os
import re
import tracemalloc
from pathlib import Path

import pytest

from tests.report.samples import evidence, full_report, talk, with_candidate
from whatifd import Report
from whatifd.report.alignment import aligned_calls, in_key_order
from whatifd.report.data import ArmEvidence, CallEvidence, Evidence
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import keep_report
from whatifd.report.view import write_page


@pytest.fixture
def runs(tmp_path):
    """Two configs' runs in `configs/`, the newer of them a Ship."""
    project = tmp_path / "configs"
    project.mkdir()
    older = full_report(run_id="0101-aaa", config_path="configs/a.yaml", note="\x1b[2J\n::error::")
    os.utime(keep_report(project, older), (0, 0))
    keep_report(project, full_report("ship", size=30, run_id="0102-bbb", config_path="configs/b.yaml"))


@pytest.mark.parametrize(
    ("arguments", "title"),
    [([], "Ship"), (["-c", "configs/a.yaml"], "Don&#39;t Ship"), (["aaa"], "Don&#39;t Ship")],
)
def test_view_opens_the_full_report_from_a_private_folder(cli, runs, monkeypatch, arguments, title):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    code, output = cli("view", *arguments)
    page = Path(output.strip())
    assert (code, opened) == (0, [page.as_uri()])
    html = page.read_text(encoding="utf-8")
    assert f"<h1>{title}</h1>" in html and "Can I send back order 3?" in html
    assert page.parent.parent.stat().st_mode & 0o077 == 0


def test_view_takes_a_report_from_ci(cli, tmp_path):
    (tmp_path / "report.json").write_text(apply_profile(full_report(), "default").to_json(), encoding="utf-8")
    code, output = cli("view", "report.json", "--no-open")
    assert code == 0
    assert "holds no trace content" in Path(output.strip()).read_text(encoding="utf-8")


@pytest.mark.parametrize("place", ["report.json", "configs/.whatifd/reports/one.json", "out/report.json"])
def test_a_report_file_opens_with_the_evidence_of_its_own_run(cli, tmp_path, place):
    full, path = full_report(run_id="0101-aaa", config_path="configs/a.yaml"), tmp_path / place
    (tmp_path / "configs").mkdir()
    keep_report(tmp_path / "configs", full)
    path.parent.mkdir(exist_ok=True)
    path.write_text(apply_profile(full, "minimal").to_json(), encoding="utf-8")
    assert "sent a voucher" in cli("show", "t3", "--run", place)[1]
    page = Path(cli("view", place, "--no-open")[1].strip())
    assert page.parent.name == "evidence" and "sent a voucher" in page.read_text(encoding="utf-8")

    namesake = full_report(run_id="0101-aaa", config_path="configs/a.yaml")
    path.write_text(apply_profile(namesake, "default").to_json(), encoding="utf-8")
    assert "voucher" not in cli("show", "t3", "--run", place)[1]


def test_show_marks_a_changed_argument_and_a_different_result_but_not_key_order(cli, tmp_path):
    calls = [
        CallEvidence(name="get_order", args='{"id":39}', output='{"days": 99}'),
        CallEvidence(name="refund", args='{"amount": 40, "id": 39, "to": ["card"]}', output=None),
    ]
    keep_report(tmp_path, with_candidate(full_report(), "t39", tool_calls=calls, text="", partial=True))
    output = cli("show", "t39")[1]
    marks = [line.strip() for line in output.splitlines() if "changed " in line or "different" in line]
    assert marks == ["the candidate got a different result", 'changed to: {+["card"]+}']
    assert "(stopped before an answer)" in output


def test_key_order_is_settled_before_an_excerpt_cuts_a_call():
    report, long = full_report(size=1), "word " * 300
    first, second = (
        [CallEvidence(name="note", args=json.dumps(args), output='{"half": "\\ud83d"}')]
        for args in ({"a": long, "b": 1}, {"b": 1, "a": long})
    )
    arms = Evidence(
        input="",
        control=ArmEvidence(text="", tool_calls=first),
        candidate=ArmEvidence(text="", tool_calls=second),
    )
    assert in_key_order(arms).candidate.tool_calls == first
    report = report.model_copy(update={"traces": [report.traces[0].model_copy(update={"evidence": arms})]})
    cut = apply_profile(report, "review").traces[0].evidence
    assert cut.control == cut.candidate and cut.control.tool_calls != first


def test_show_sets_conversations_side_by_side(cli, tmp_path):
    keep_report(tmp_path, talk("\x1b[2J\n::error::"))
    output = cli("show", "t0")[1]
    assert re.search(r"Recorded and control +Candidate", output)
    assert re.search(
        r"Turn 4: here the candidate parts from the control =+\nUser: Refund it. +User: Refund it.", output
    )
    assert re.search(r"Agent: It is refunded. +Agent: Is it broken\?", output)
    assert re.search(r"\(ended\) +Simulated user: Yes, in two.", output)
    assert not re.search(r"(?m)\x1b|^\s*::", output)


def test_a_conversation_follows_the_profile():
    report = talk("Write to ann@example.com")
    assert "Write to" not in apply_profile(report, "default").to_html()
    review = apply_profile(report, "review")
    assert "Write to" in review.to_html() and "ann@example.com" not in review.to_json()
    assert review.traces[0].evidence.parts_at == 3


def test_show_gives_the_outputs_the_diff_the_calls_and_the_reasoning(cli, runs):
    code, output = cli("show", "t3", "--run", "0101")
    assert code == 0
    for expected in (
        "t3: worse, delta -1.000",
        "so I have [-refunded $40-]{+sent a voucher+} to your card",
        "2. get_policy (not called by candidate)",
        'candidate: {"id": 3, "amount": 0}',
        "changed amount: [-40-]{+0+}",
        "Judge: The voucher is invented.",
    ):
        assert expected in output
    assert not re.search(r"(?m)\x1b|^\s*::", output)


def test_show_looks_in_the_newest_run_that_has_the_trace(cli, runs):
    assert "run 0102-bbb" in cli("show", "t3")[1]
    assert "run 0101-aaa" in cli("show", "t35")[1]
    assert (
        "Missing: runner exception: KeyError at agent.py:7" in cli("show", "t16", "-c", "configs/a.yaml")[1]
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["show", "t"], "Several traces start with 't'"),
        (["show", "tt29"], "Did you mean 't29'?"),
        (["view", "010"], "2 runs match '010'"),
        (["view", "zzz"], "0102-bbb, 0101-aaa"),
        (["view", "-c", "configs/c.yaml"], "has not been run here"),
        (["view", "-c", "elsewhere/c.yaml"], "Run whatifd fork first"),
    ],
)
def test_what_is_not_found_is_named(cli, runs, arguments, complaint):
    code, output = cli(*arguments)
    assert code == 2 and complaint in output


def test_calls_line_up_by_arguments_and_then_by_name():
    def arm(*calls):
        return ArmEvidence(text="", tool_calls=[CallEvidence(name=c[0], args=c[1], output="") for c in calls])

    arms = Evidence(input="", control=arm("a1", "a2", "b1", "c1"), candidate=arm("a2", "x1", "b9", "c1"))
    pairs = [(row.get("control"), row.get("candidate")) for row in aligned_calls(arms.arms)]
    assert pairs == [(0, None), (1, 0), (None, 1), (2, 2), (3, 3)]
    assert [len(row) for row in aligned_calls(evidence(1, broken=True).arms)] == [3, 2, 3]


def test_view_holds_one_case_at_a_time_and_gives_the_same_page(tmp_path):
    report = full_report(size=100, note="A long answer. " * 300)
    keep_report(tmp_path, report)
    expected = report.to_html()
    tracemalloc.start()
    page = write_page(tmp_path / "whatifd.config.yaml", None, Report)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert page.read_text(encoding="utf-8") == expected
    assert peak < len(expected) / 2


def test_lost_evidence_is_named_and_the_report_file_still_opens(cli, tmp_path):
    full = full_report(note="A long answer. " * 30)
    (keep_report(tmp_path, full).parent / "content.sqlite").unlink()
    (tmp_path / "report.json").write_text(apply_profile(full, "default").to_json(), encoding="utf-8-sig")
    code, output = cli("view", "--no-open")
    assert code == 2 and "is missing from content.sqlite" in output
    assert [path.suffix for path in (tmp_path / ".whatifd/evidence").iterdir()] == [".json"]
    page = Path(cli("view", "report.json", "--no-open")[1].strip())
    assert "holds no trace content" in page.read_text(encoding="utf-8")
