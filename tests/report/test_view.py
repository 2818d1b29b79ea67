import os
import re
from pathlib import Path

import pytest

from tests.report.samples import evidence, full_report
from whatifd.report.alignment import aligned_calls
from whatifd.report.data import ArmEvidence, CallEvidence, Evidence
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import keep_report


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


def test_show_gives_the_outputs_the_diff_the_calls_and_the_reasoning(cli, runs):
    code, output = cli("show", "t3", "--run", "0101")
    assert code == 0
    for expected in (
        "t3: worse, delta -1.000",
        "so I have [-refunded $40-]{+sent a voucher+} to your card",
        "2. get_policy (not called by candidate)",
        'candidate: {"id": 3, "amount": 0}',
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
