"""One agent's traces, few-shot examples, manifests by id, and the checks that `runs` and `view` find."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.impact.helpers import assess, tool, trace, turn, write
from whatifd.config import load_config
from whatifd.errors import ConfigError
from whatifd.impact.feature import ImpactFeature

SOURCES = ("--traces", "traces.jsonl", "--candidate", "new.json")
EXAMPLES = [{"input": "Hi", "output": "Hello."}, {"input": "Bye", "output": "Goodbye."}]


@pytest.fixture
def two_agents(tmp_path):
    """The shop's manifest serves its own traces, and none of the bank's."""
    shop = [
        trace(
            f"s{n}", turn(("find", {}), ask=f"secret {n}"), name="shop", tags=["shop"], scores={"ok": n % 2}
        )
        for n in range(4)
    ]
    write(tmp_path / "traces.jsonl", [*shop, trace("b", turn(("wire", {})), name="bank", tags=["bank"])])
    write(tmp_path / "new.json", {"tools": [tool("find")]})


def configure(folder, cohort_filter, **impact):
    config = {"source": {"path": "traces.jsonl"}, "impact": {"manifest": "new.json", **impact}}
    return write(
        folder / "whatifd.config.yaml", config | {"selection": {"baseline_cohort": {"filter": cohort_filter}}}
    )


@pytest.mark.usefixtures("two_agents")
def test_a_filter_keeps_impact_to_one_agent(impact, tmp_path):
    assert impact(*SOURCES)[0] == 1
    code, report, printed = impact(*SOURCES, "--filter", "name:shop")
    assert (code, report["traces_read"], report["traces_left_out"]) == (0, 4, 1)
    assert "name:shop, which left out 1 trace" in printed
    # Traces that score low, or are not affected, are the agent's all the same.
    configure(tmp_path, "tag:shop, score-above:0.5, affected:high, not-tag:failure")
    assert [impact()[1][key] for key in ("filter", "traces_read")] == ["tag:shop", 4]
    assert impact("--filter", "all")[0] == 1


@pytest.mark.usefixtures("two_agents")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name:garage", "matches none of the 5 traces"),
        ("name:shop|bnak|Bank", "Did you mean 'bank'"),
        ("nmae:shop", "Did you mean name:"),
        ("affected:high", "cannot pick the traces"),
    ],
)
def test_a_slip_in_the_filter_is_no_clean_result(impact, text, message):
    code, _, printed = impact(*SOURCES, "--filter", text)
    assert (code, message in printed) == (2, True), printed


@pytest.mark.usefixtures("two_agents")
@pytest.mark.parametrize(("setting", "blocks"), [({}, True), ({"filter": "name:shop"}, False)])
def test_a_fork_looks_past_its_cohort_unless_the_agent_is_named(tmp_path, setting, blocks):
    feature = ImpactFeature(load_config(configure(tmp_path, "tag:shop", **setting)))
    feature.prepare()
    findings = feature.contribute(SimpleNamespace(matched={})).findings
    assert any(finding.blocks for finding in findings) == blocks


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (EXAMPLES, [EXAMPLES[0], {"input": "Bye", "output": "Go away."}], ("medium", "1 edited")),
        (EXAMPLES, None, ("medium", "2 removed")),
        (None, EXAMPLES, ("medium", "2 added")),
        (EXAMPLES, EXAMPLES[::-1], ("low", "reordered")),
        (EXAMPLES, [{"output": "Hello. \r\n", "input": "Hi"}, EXAMPLES[1]], ("no_change",)),
    ],
)
def test_few_shot_examples_touch_every_trace(tmp_path, old, new, expected):
    manifests = ({"model": "m", "few_shot_examples": each} for each in (new, old))
    report = assess(tmp_path, *manifests, traces=[trace("t")])
    assert (report.structural_verdict, *(change.summary for change in report.changes)) == expected
    assert len(report.traces) == len(report.changes)


def test_examples_come_from_a_file_and_must_be_a_list(tmp_path):
    write(tmp_path / "shots.jsonl", EXAMPLES)
    report = assess(tmp_path, {"few_shot_examples_file": "shots.jsonl"}, {"few_shot_examples": EXAMPLES})
    assert report.structural_verdict == "no_change"
    with pytest.raises(ConfigError, match="should be a list"):
        assess(tmp_path, {"few_shot_examples": "shots.jsonl"})
    with pytest.raises(ConfigError, match="Did you mean few_shot_examples"):
        assess(tmp_path, {"examples": EXAMPLES})


@pytest.mark.usefixtures("two_agents")
def test_a_recorded_manifest_is_named_by_its_id_after_later_ones(cli, tmp_path):
    first = json.loads(cli("manifest", "new.json", "--record").stdout)["hash"]
    write(tmp_path / "new.json", {"tools": [tool("search")]})
    cli("manifest", "new.json", "--record")
    result = cli("impact", *SOURCES, "--baseline", first[:8])
    assert (result.returncode, f"the recorded manifest {first}" in result.stdout) == (1, True)
    assert "nor the id of a manifest" in cli("impact", *SOURCES, "--baseline", "0123abcd").stderr


@pytest.mark.usefixtures("two_agents")
def test_checks_are_listed_and_viewed_with_content_that_no_report_has(cli, tmp_path):
    write(tmp_path / "new.json", {"tools": []})
    cli("impact", *SOURCES, "--dry-run")
    assert not (tmp_path / ".whatifd").exists()
    cli("impact", *SOURCES, "--output-html", "impact.html", "--output-json", "impact.json")
    (record,) = json.loads(cli("runs", "--impact", "--json").stdout)
    assert (record["counts"]["high"], json.loads(cli("runs", "--json").stdout)) == (5, [])
    assert record["check_id"] in cli("runs").stdout
    shared = [tmp_path / "impact.html", tmp_path / "impact.json", *tmp_path.glob(".whatifd/runs/*/*")]
    assert not any("secret" in path.read_text(encoding="utf-8") for path in shared)
    for named in ((), (record["check_id"][-6:],), ("impact.json",)):
        assert "secret 3" in Path(cli("view", "--no-open", *named).stdout.strip()).read_text(encoding="utf-8")

    later_fork = write(tmp_path / ".whatifd/evidence/later.json", "not a report")
    os.utime(later_fork, (2**32, 2**32))
    assert "later.json" in cli("view", "--no-open").stderr
