"""The steps of the GitHub Action, which passes its inputs as `INPUT_` variables."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.base.home import home_of
from whatifd.report.ci import append_to, current_job, warning
from whatifd.report.text import markdown, terminal

_SWITCH = ("true", "false")
_CHOICES = {
    "command": ("fork", "compare", "impact"),
    "comment-mode": ("update", "new", "off"),
    "without-secrets": ("fail", "skip"),
    **dict.fromkeys(
        ("install", "if-changed", "explain", "artifact", "keep-runs", "cache-trace-content"), _SWITCH
    ),
}
_PASSED_ON = ("fail-on", "profile", "trace-window-days", "behavioral-check", "on-error")
_FILES = {
    "json": "report.json",
    "md": "report.md",
    "html": "report.html",
    "junit": "junit.xml",
    "csv": "scores.csv",
}
_SECRET = re.compile(r"_(KEY|TOKEN|SECRET)$")
_WAYS_OUT = (
    "Review it and push it to a branch of this repository, or give Dependabot these secrets. "
    "To let such pull requests pass untested, set the Action's without-secrets to skip."
)

Inputs = dict[str, str]


def prepare(inputs: Inputs) -> dict[str, object]:
    """Check the inputs, and name the report's folder, the artifact and what CI keeps between runs."""
    for name, choices in _CHOICES.items():
        if inputs[name] not in choices:
            raise ValueError(f"{name} is {inputs[name]!r}. Use one of: {', '.join(choices)}.")
    if inputs["explain"] == "true" and inputs["command"] != "fork":
        raise ValueError("explain follows a fork. Take it out, or set command to fork.")
    if inputs["command"] == "compare" and inputs["if-changed"] == "true":
        raise ValueError("compare has no if-changed. Remove it, and limit the workflow with paths.")
    shlex.split(inputs["args"])
    config = Path(os.path.normpath(Path.cwd() / inputs["config"]))
    home, content = home_of(config.parent), inputs["cache-trace-content"] == "true"
    # Not pins: a cached one would replace the one that is committed.
    kept = [home / "runs" / "*.json", home / "manifests", *([home / "*.sqlite*"] if content else [])]
    identity = digest(os.path.relpath(config, os.environ.get("GITHUB_WORKSPACE")), inputs["args"])[:8]
    name = f"whatifd-{inputs['command']}-{re.sub(r'[^A-Za-z0-9_.-]', '-', config.stem)}-{identity}"
    # A new folder each time, so that no earlier report can pass for this run's.
    folder = tempfile.mkdtemp(prefix="whatifd-", dir=os.environ.get("RUNNER_TEMP"))
    return {"folder": folder, "name": name, "kept": "\n".join(map(str, kept)), "repeats": home / "repeats"}


def run(inputs: Inputs) -> dict[str, object]:
    """Run the command. Its exit code is an output, so that the report is posted before the job fails."""
    job = current_job()
    # GitHub gives a fork's job an empty string for each secret.
    empty = sorted(name for name, value in os.environ.items() if not value and _SECRET.search(name))
    if job and job.without_secrets and empty:
        return _without_secrets(inputs, empty)
    kinds = {"impact": ("json", "md"), "compare": ("json", "md", "html")}.get(inputs["command"], _FILES)
    paths = {kind: Path(inputs["folder"], _FILES[kind]) for kind in kinds}
    code = _call(inputs, paths)
    _copy_offer(paths["json"])
    written = {f"report-{kind}": path for kind, path in paths.items() if path.exists()}
    return {"verdict": _verdict(paths["json"], code), "exit-code": code if code in (0, 1) else 2, **written}


def _call(inputs: Inputs, paths: dict[str, Path]) -> int:
    argv = [sys.executable, "-P", "-m", "whatifd", inputs["command"], f"--config={inputs['config']}"]
    argv += [f"--{name}={inputs[name]}" for name in _PASSED_ON if inputs[name]]
    argv += [f"--{name}" for name in ("if-changed", "explain") if inputs[name] == "true"]
    argv += [*shlex.split(inputs["args"]), *(f"--output-{kind}={path}" for kind, path in paths.items())]
    return subprocess.call(argv)


def _copy_offer(report: Path) -> None:
    """Put the change without its culprits among the artifacts, unless it restores text from traces."""
    explanation = json.loads(report.read_bytes()).get("explanation") if report.exists() else None
    if (offer := (explanation or {}).get("offer")) and not offer["holds_trace_content"]:
        for file in filter(None, (offer[f"{kind}_file"] for kind in ("prompt", "tools", "patch"))):
            with suppress(OSError):  # The verdict must still be posted.
                shutil.copy(file, report.parent)


def _without_secrets(inputs: Inputs, empty: list[str]) -> dict[str, object]:
    """No verdict counts here: an agent without its keys may fall back in the same way in both arms."""
    may_skip = inputs["without-secrets"] == "skip"
    if not may_skip and inputs["if-changed"] == "true" and _has_nothing_to_test(inputs):
        return {"verdict": "skipped", "exit-code": 0}
    why = f"this pull request gets no secrets ({', '.join(empty)}), so the change was not checked."
    message = f"Skipped: {why}" if may_skip else f"Inconclusive: {why} {_WAYS_OUT}"
    print(warning(message))
    append_to("GITHUB_STEP_SUMMARY", markdown(message))
    return {"verdict": "skipped", "exit-code": 0} if may_skip else {"verdict": "inconclusive", "exit-code": 2}


def _has_nothing_to_test(inputs: Inputs) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        return _verdict(report, _call(inputs, {"json": report})) == "skipped"


def _verdict(path: Path, code: int) -> str:
    if not path.exists():
        return "error" if code else "skipped"
    report = json.loads(path.read_bytes())
    verdict: str = report.get("verdict_state") or report["structural_verdict"]
    return "error" if code and verdict == "ship" else verdict


def main(step: str) -> int:
    variables = ((name, value) for name, value in os.environ.items() if name.startswith("INPUT_"))
    inputs = {name.removeprefix("INPUT_").lower().replace("_", "-"): value for name, value in variables}
    try:
        outputs = {"prepare": prepare, "run": run}[step](inputs)
    except ValueError as error:
        print(terminal(f"error: an input of the Action is wrong: {error}"), file=sys.stderr)
        return 2
    for name, value in outputs.items():
        end = digest(name, str(value))
        append_to("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
