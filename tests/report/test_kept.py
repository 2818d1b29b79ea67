import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.report.samples import full_report
from whatifd import Report
from whatifd.errors import WhatifdError
from whatifd.report.kept import CONTENT_FILE, drop_unused, rebuild, verify
from whatifd.report.publish import keep_report

LONG = 'Long é "text" {"$piece":["' + "0" * 32 + '"]} ' + "and more " * 100


def keep(folder, run_id, note=LONG):
    report = full_report(size=6, note=note, run_id=run_id)
    return report, keep_report(folder, report)


def test_each_run_comes_back_whole_after_another_is_pruned(tmp_path):
    (_, gone), (report, path) = keep(tmp_path, "a", "private " * 100), keep(tmp_path, "b")
    gone.unlink()
    drop_unused(path.parent)
    assert Report.load(path).to_json() == report.to_json()
    assert b"private" not in (path.parent / CONTENT_FILE).read_bytes()


def test_a_damaged_piece_is_refused_and_the_next_run_mends_it(tmp_path):
    report, path = keep(tmp_path, "a")
    with closing(sqlite3.connect(path.parent / CONTENT_FILE)) as database, database:
        database.execute("UPDATE pieces SET value = replace(value, 'Long', 'Lung')")
    with pytest.raises(WhatifdError, match="is missing from"):
        Report.load(path)
    keep(tmp_path, "b")
    assert Report.load(path).to_json() == report.to_json()


def test_a_damaged_content_file_does_not_cost_the_next_run(tmp_path):
    _, first = keep(tmp_path, "a")
    (first.parent / CONTENT_FILE).write_bytes(b"rubbish" * 1000)
    with pytest.raises(WhatifdError, match="is damaged"):
        Report.load(first)
    report, path = keep(tmp_path, "b")
    assert Report.load(path).to_json() == report.to_json()


def test_one_damaged_page_costs_only_the_run_that_needs_it(tmp_path):
    sound, path = keep(tmp_path, "a")
    content = path.parent / CONTENT_FILE
    size = content.stat().st_size
    _, lost = keep(tmp_path, "b", note := "other " * 10_000)
    with content.open("r+b") as file:
        file.seek(size)
        file.write(b"\xff" * (content.stat().st_size - size))
    later, beside = keep(tmp_path, "c", note)
    with pytest.raises(WhatifdError, match="cache rebuild"):
        verify(path.parent)
    rebuild(path.parent)
    assert [Report.load(p).to_json() for p in (path, beside)] == [sound.to_json(), later.to_json()]
    with pytest.raises(WhatifdError, match=r"b\.json is missing"):
        verify(path.parent)
    lost.unlink()
    assert verify(path.parent) == 2


def test_a_run_is_kept_where_the_shared_file_cannot_be_opened(tmp_path):
    (tmp_path / ".whatifd/evidence" / CONTENT_FILE).mkdir(parents=True)
    report, path = keep(tmp_path, "a")
    assert Report.load(path).to_json() == report.to_json()


def test_a_file_that_was_copied_alone_says_what_it_lacks(tmp_path):
    with pytest.raises(WhatifdError, match="belongs beside it"):
        Report.load(shutil.copy(keep(tmp_path, "a")[1], tmp_path))


def test_a_later_version_is_refused_and_loses_nothing(tmp_path):
    report, path = keep(tmp_path, "a")
    written = path.read_bytes()
    path.write_bytes(b'{"evidence_version":3,"other":"references"}')
    with pytest.raises(WhatifdError, match="a later whatifd"):
        Report.load(path)
    drop_unused(path.parent)
    path.write_bytes(written)
    assert Report.load(path).to_json() == report.to_json()
