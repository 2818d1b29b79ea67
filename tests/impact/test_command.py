import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.impact.helpers import tool, trace, turn, write

OLD = {"model": "anthropic/claude-haiku-4-5", "tools": [tool("refund")]}
NEW = {
    "high": OLD | {"tools": []},
    "medium": OLD | {"model": "anthropic/claude-sonnet-4-6"},
    "no_change": OLD,
}
FILES = ("--traces", "traces.jsonl", "--candidate", "new.json", "--baseline", "old.json")


@pytest.fixture(autouse=True)
def _project(tmp_path):
    long_ago = (datetime.now(UTC) - timedelta(days=90)).isoformat()
    refund = turn(("refund", {"card": "4111-PRIVATE"}), ask="PRIVATE: I am ann@example.com")
    write(
        tmp_path / "traces.jsonl",
        [trace("t1", turn(), refund, timestamp=long_ago), trace("t2", timestamp=long_ago)],
    )
    write(tmp_path / "old.json", OLD)
    write(tmp_path / "new.json", NEW["high"])


@pytest.mark.parametrize(
    ("verdict", "codes"), [("high", [1, 1, 1, 0]), ("medium", [0, 0, 1, 0]), ("no_change", [0, 0, 0, 0])]
)
def test_fail_on_sets_the_exit_code(impact, tmp_path, verdict, codes):
    write(tmp_path / "new.json", NEW[verdict])
    flags = [[], ["--fail-on", "high"], ["--fail-on", "medium"], ["--fail-on", "none"]]
    assert [impact(*FILES, *flag)[0] for flag in flags] == codes


def test_a_failure_to_run_exits_2_unless_told_to_warn(impact, tmp_path):
    assert impact(*FILES, "--on-error", "warn")[0] == 1
    (tmp_path / "traces.jsonl").unlink()
    assert impact(*FILES, "--fail-on", "none")[0] == 2
    code, report, printed = impact(*FILES, "--on-error", "warn")
    assert (code, report) == (0, None)
    assert printed.startswith("warning: There are no trace files")


def test_files_are_read_whole_unless_a_window_is_given(impact):
    assert impact(*FILES)[1]["counts"] == {"high": 1, "medium": 0, "low": 1}
    code, report, printed = impact(*FILES, "--trace-window-days", 30)
    assert (code, report["verified"], report["traces_read"]) == (1, False, 0)
    assert "high (unverified)" in printed


def test_a_configs_paths_start_at_its_folder_and_typed_ones_here(impact, tmp_path):
    config = {
        "source": {"path": "../traces.jsonl"},
        "impact": {"manifest": "new.json", "baseline": "../old.json"},
    }
    write(tmp_path / "ci/support.config.yaml", config)
    write(tmp_path / "ci/new.json", OLD)
    code, report, _ = impact("--config", "ci/support.config.yaml")
    assert (code, report["experiment"], report["structural_verdict"]) == (0, "support", "no_change")
    assert impact("--config", "ci/support.config.yaml", "--candidate", "new.json")[0] == 1


def test_reports_hold_only_what_the_profile_allows(impact, tmp_path):
    def everything(*flags):
        _, report, printed = impact(*FILES, "--output-md", "impact.md", *flags)
        return json.dumps(report) + printed + (tmp_path / "impact.md").read_text(encoding="utf-8")

    assert "PRIVATE" not in everything()
    assert "t1" in everything()
    assert "t1" not in everything("--profile", "minimal")
    assert "PRIVATE: I am [email]" in everything("--profile", "review")
    assert "ann@" not in everything("--profile", "review")
    assert "forensic_acknowledgment" in everything("--profile", "forensic")
    agreed = {"accepted_by": "Ann", "accepted_at": "2027-01-01", "reason": "An audit."}
    write(
        tmp_path / "c.yaml",
        {"source": {"path": "traces.jsonl"}, "reporting": {"forensic_acknowledgment": agreed}},
    )
    assert "ann@example.com" in everything("--profile", "forensic", "--config", "c.yaml")


@pytest.mark.parametrize("name", ["traces.jsonl", "old.json", "new.json"])
def test_a_report_never_overwrites_an_input(impact, tmp_path, name):
    before = (tmp_path / name).read_bytes()
    assert impact(*FILES, "--output-md", name)[0] == 2
    assert (tmp_path / name).read_bytes() == before


def test_the_mock_check_counts_calls_and_cost_without_a_model_sdk(tmp_path):
    script = (
        "import sys; from whatifd.cli import run; run(sys.argv[1:]); "
        "sys.exit(bool({'anthropic', 'openai', 'inspect_ai'} & set(sys.modules)))"
    )
    subprocess.run(
        [sys.executable, "-c", script, "impact", *FILES, "--output-json", "r.json"], cwd=tmp_path, check=True
    )
    check = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))["behavioral_check"]
    # The affected turn has two model calls in each arm, and the judge grades three outputs.
    assert (check["mode"], check["traces"], check["share_of_traffic"], check["model_calls"]) == (
        "mock",
        1,
        0.5,
        7,
    )
    assert 0 < check["cost_usd"] < 0.1


def test_the_mock_check_uses_the_configs_prices(tmp_path, impact):
    write(tmp_path / "traces.jsonl", [trace("t", model="ours")])
    write(tmp_path / "new.json", {"model": "ours-v2"})

    def cost(**sections):
        write(tmp_path / "whatifd.config.yaml", {"source": {"path": "traces.jsonl"}, **sections})
        return impact("--candidate", "new.json")[1]["behavioral_check"]["cost_usd"]

    gateway = {"api": "openai-chat", "base_url": "http://127.0.0.1:9/v1"}
    assert cost() is None
    assert cost(models={"*": gateway | {"price": {"input": 0, "output": 0}}}) == 0
