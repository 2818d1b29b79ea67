"""Code and pages that lie in a folder of traces."""

import pytest

from whatifd.errors import SourceError
from whatifd.traces.paths import find_files

CASES = "CASES = [\n" + '    {"input": "Cancel my order"},\n' * 3 + "]"


@pytest.mark.parametrize(
    ("name", "text", "stops"),
    [
        ("cases.py", CASES, True),
        ("sheet.html", "<table><tr><th>Question</th><th>Answer</th></tr>", True),
        ("export.py", 'rows = [{"input": row.question} for row in database]', False),
        ("index.html", "<p>Exports of last week</p>", False),
    ],
)
def test_cases_that_are_spelt_out_are_not_passed_over(tmp_path, name, text, stops):
    (tmp_path / "traces.jsonl").write_text('{"input": "Hi"}', encoding="utf-8")
    (tmp_path / name).write_text(text, encoding="utf-8")
    if stops:
        with pytest.raises(SourceError, match=f"{name} may hold cases"):
            find_files(["."], [tmp_path])
    else:
        assert [file.path.name for file in find_files(["."], [tmp_path])] == ["traces.jsonl"]
