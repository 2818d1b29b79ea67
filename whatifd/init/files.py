"""The examples that ship with the package, and writing files that do not exist yet."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path

from whatifd.base.home import write_whole
from whatifd.errors import WhatifdError
from whatifd.init.providers import SMALL_MODELS, Judge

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
    files = {folder / name: bundled(str(name)) for name in names if not (folder / name).exists()}
    # In a git repository, the agent would otherwise be an edit, and each branch of it a part of the change.
    made = [path for path in (folder, folder / "examples" / "support_agent") if not path.exists()]
    write_new(files | {path / ".gitignore": "*\n" for path in made[:1]})
    return folder / "configs" / "demo.yaml"


def runner(judge: Judge) -> str:
    """A runner on the judge's SDK and model, or else on OpenAI's."""
    sdk = "anthropic" if judge.provider == "anthropic" else "openai"
    name = judge.name if judge.provider == sdk else SMALL_MODELS[sdk]
    return bundled(f"examples/starter/{sdk}_runner.py").replace(f'"{SMALL_MODELS[sdk]}"', json.dumps(name))


def workflow(
    config: str,
    watched: Sequence[str] | None,
    variables: Sequence[str],
    *,
    has_runner: bool,
    has_langfuse: bool,
) -> str:
    """With nothing `watched`, it starts for any change, and skips where there is nothing to test."""
    text = bundled("examples/ci/github.yml")
    text = re.sub(r"paths: \[.*\]", lambda _: f"paths: {json.dumps([config, *(watched or ())])}", text)
    skips = "\n          if-changed: true" if watched is None else ""
    text = text.replace("config: whatifd.config.yaml", f"config: {json.dumps(config)}{skips}")
    text = re.sub(
        r"( +)ANTHROPIC_API_KEY: .*\n", lambda m: "".join(f"{m[1]}{_setting(v)}\n" for v in variables), text
    )
    wanted = {
        "# Save as": False,
        "LANGFUSE_": has_langfuse,
        "pip install": has_runner,
        "paths:": watched is not None,
    }
    text = "".join(line for line in text.splitlines(True) if all(wanted[w] for w in wanted if w in line))
    origin = json.loads(distribution("whatifd").read_text("direct_url.json") or "{}")
    if match := re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?$", origin.get("url", "")):
        return text.replace(
            "OWNER/whatifd@main", f"{match[1]}@{origin.get('vcs_info', {}).get('commit_id', 'main')}"
        )
    return text


def _setting(variable: str) -> str:
    """A plain base URL is written out, since without it the gateway's key would go to the provider."""
    value = os.environ.get(variable, "")
    is_plain = variable.endswith(("_URL", "_API_BASE")) and re.fullmatch(
        r"https?://[\w.:-]+(/[a-z]*\d?[a-z]*)*", value
    )
    return f"{variable}: {value}" if is_plain else f"{variable}: ${{{{ secrets.{variable} }}}}"
