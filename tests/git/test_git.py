import pytest

from tests.replay.harness import commit, git, write
from whatifd import ConfigError
from whatifd import git as repository


def state(folder):
    """Every file of a clone, but for git's objects."""
    files = (path for path in folder.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def origin(tmp_path):
    """main is one commit past the point where feature, which is two ahead, left it."""
    folder = tmp_path / "origin"
    commit(folder, {"prompt.txt": "first"})
    fork = commit(folder, {"prompt.txt": "base", ".gitattributes": "prompt.txt export-ignore"})
    git(folder, "switch", "-c", "feature")
    commit(folder, {"prompt.txt": "draft"})
    commit(folder, {"prompt.txt": "new"})
    git(folder, "switch", "main")
    return folder, fork, commit(folder, {"other.txt": "later"})


def clone(origin, branch, *options):
    git(origin.parent, "clone", f"--branch={branch}", *options, origin.as_uri(), "clone")
    return origin.parent / "clone"


@pytest.mark.parametrize("options", [[], ["--depth=1"]])
@pytest.mark.parametrize("env", [{}, {"GITHUB_BASE_REF": "main"}])
def test_the_merge_base_is_found_and_the_clone_is_left_as_it_was(origin, monkeypatch, options, env):
    folder = clone(origin[0], "feature", *options)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    (folder / "prompt.txt").touch()
    before = state(folder)
    base = repository.base_commit(folder)
    assert base == origin[1]
    assert repository.changed_files(folder, base) == [folder / "prompt.txt"]
    assert repository.read_at(folder, base, "prompt.txt") == b"base"
    assert repository.read_at(folder, base, "other.txt") is None
    assert repository.tree_of(folder, base) == git(origin[0], "rev-parse", f"{base}^{{tree}}")
    with repository.checkout(folder, base) as copy:
        assert (copy / "prompt.txt").read_text() == "base"
    assert not copy.exists()
    assert state(folder) == before
    git(folder, "fsck")
    git(folder, "gc")


def test_githubs_merge_commit_is_compared_with_its_first_parent(origin, monkeypatch):
    source, _, tip = origin
    git(source, "switch", "-c", "merged")
    git(source, "merge", "feature", "--message=merge")
    folder = clone(source, "merged", "--depth=1")
    env = {"BASE_REF": "main", "HEAD_REF": "feature", "REF": "refs/pull/1/merge"}
    for name, value in {**env, "SHA": repository.head_commit(folder)}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert repository.base_commit(folder) == tip
    assert repository.current_branch(folder) == "feature"


def test_a_named_ref_is_fetched_or_refused(origin):
    folder = clone(origin[0], "feature", "--depth=1")
    assert repository.base_commit(folder, "origin/main") == origin[2]
    for ref in ("no-such-branch", "--help"):
        with pytest.raises(ConfigError, match="fetch-depth: 0"):
            repository.base_commit(folder, ref)


def test_a_pull_request_whose_base_is_out_of_reach_says_how_to_fetch_it(origin, monkeypatch):
    folder = clone(origin[0], "feature", "--depth=1")
    git(folder, "remote", "remove", "origin")
    assert repository.base_commit(folder) is None
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    with pytest.raises(ConfigError, match="--unshallow"):
        repository.base_commit(folder)


def test_file_lists(tmp_path):
    base = commit(tmp_path, {"a/kept.py": "", "gone.py": "", ".gitignore": "*.log"})
    (tmp_path / "gone.py").unlink()
    write(tmp_path, dict.fromkeys(["né w.py", "x.log", "a/.whatifd/runs/1", "a/__pycache__/k.pyc"], ""))
    assert [p.name for p in repository.changed_files(tmp_path / "a", base)] == ["gone.py", "né w.py"]
    assert [p.name for p in repository.project_files(tmp_path / "a")] == [".gitignore", "kept.py", "né w.py"]


def test_a_checkout_has_submodules_and_shared_files_but_nothing_built(tmp_path):
    folder = tmp_path / "project"
    commit(tmp_path / "library", {"text": "old"})
    commit(folder, {".gitignore": ".env\ndist\nnode_modules", "packages/own/index.js": "old"})
    git(folder, "submodule", "add", tmp_path / "library")
    base = commit(folder, {})
    commit(folder / "library", {"text": "new"})
    write(folder, dict.fromkeys([".env", "dist/a.js", "node_modules/x/a.js", "packages/own/index.js"], "new"))
    (folder / "node_modules/own").symlink_to("../packages/own")
    with repository.checkout(folder, base) as copy:
        names = ["library/text", "node_modules/own/index.js", ".env", "node_modules/x/a.js"]
        assert [(copy / name).read_text() for name in names] == ["old", "old", "new", "new"]
        assert not (copy / "dist").exists()
    assert (folder / "node_modules/x/a.js").exists()


@pytest.mark.parametrize("has_git", [True, False])
def test_outside_a_repository(tmp_path, monkeypatch, has_git):
    if not has_git:
        commit(tmp_path, {"a": ""})
        monkeypatch.setenv("PATH", "")
    for name in ("current_branch", "head_commit", "repo_root", "base_commit", "project_files"):
        assert getattr(repository, name)(tmp_path) is None
