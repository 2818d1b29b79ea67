"""The examples that ship with the package, and writing files that do not exist yet."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path

from whatifd.base.home import write_whole
from whatifd.errors import WhatifdError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries copies of the checkout's examples and configs.
_BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def bundled(name: str) -> str:
    return (_BUNDLE / name).read_text(encoding="utf-8")


def write_new(files: Mapping[Path, str]) -> None:
    """Write all of the files, or none if one exists."""
    if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise WhatifdError(
            f"Nothing was written, since this would overwrite {', '.join(taken)}. Move it first."
        )
    for path, text in files.items():
        write_whole(path, text)


def copy_demo(folder: Path) -> Path:
    """Copy the demo's files that the folder lacks, and return its config."""
    patterns = ("configs/*.yaml", "examples/support_agent/*.*", "examples/support_agent/prompts/*")
    names = [path.relative_to(_BUNDLE) for pattern in patterns for path in _BUNDLE.glob(pattern)]
    write_new({folder / name: bundled(str(name)) for name in names if not (folder / name).exists()})
    return folder / "configs" / "demo.yaml"


def workflow(config: str, watched: Sequence[str], *, has_runner: bool, has_langfuse: bool) -> str:
    text = bundled("examples/ci/github.yml")
    text = re.sub(r"paths: \[.*\]", lambda _: f"paths: {json.dumps([config, *watched])}", text)
    text = text.replace("config: whatifd.config.yaml", f"config: {json.dumps(config)}")
    wanted = {"# Save as": False, "LANGFUSE_": has_langfuse, "pip install": has_runner}
    text = "".join(line for line in text.splitlines(True) if all(wanted[w] for w in wanted if w in line))
    origin = json.loads(distribution("whatifd").read_text("direct_url.json") or "{}")
    if match := re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?$", origin.get("url", "")):
        return text.replace(
            "OWNER/whatifd@main", f"{match[1]}@{origin.get('vcs_info', {}).get('commit_id', 'main')}"
        )
    return text
