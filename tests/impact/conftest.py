import json

import pytest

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
