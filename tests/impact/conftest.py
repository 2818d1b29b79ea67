import json

import pytest

from tests.browsers import browser, tab, visit  # noqa: F401
from whatifd.cli import run


@pytest.fixture
def impact(tmp_path, monkeypatch, capsys):
    """Run `whatifd impact` in this process. Gives its exit code, its JSON report and what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        report = tmp_path / "impact.json"
        report.unlink(missing_ok=True)
        code = run(["impact", *map(str, arguments), "--output-json", str(report)])
        printed = capsys.readouterr()
        return (
            code,
            json.loads(report.read_text(encoding="utf-8")) if report.exists() else None,
            printed.out + printed.err,
        )

    return command


@pytest.fixture(scope="module")
def airline(shared_data):
    folder = shared_data / "transcripts"
    runs = json.loads((folder / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    manifest = {
        "model": "gpt-4o",
        "system_prompt": (folder / "tau1_airline_system_prompt.md").read_text(encoding="utf-8"),
        "tools": json.loads((folder / "tau1_airline_tools.json").read_text(encoding="utf-8")),
    }
    traces = [
        {"trace_id": f"{r['task_id']}-{r['trial']}", "messages": r["traj"], "scores": {"reward": r["reward"]}}
        for r in runs
    ]
    return manifest, traces
