import pytest

from tests.slips.project import Project
from whatifd import git


@pytest.mark.parametrize("folder", ["whatifd-demo", "."])
def test_the_demo_is_no_edit_to_the_repository_around_it(tmp_path, whatifd, folder):
    Project(tmp_path, whatifd).commit()
    (tmp_path / "mine.txt").touch()
    done = whatifd("demo", folder, "--explain")
    assert (done.returncode, "Without that edit: Ship" in done.stdout) == (1, True), done.stdout
    assert tmp_path / "mine.txt" in git.changed_files(tmp_path, "HEAD")
