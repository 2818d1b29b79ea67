"""What is packed, and what the engine says when Ray is missing."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.project import trace
from whatifd import ConfigError
from whatifd.config import load_config
from whatifd.engines.ray.packing import pack
from whatifd.engines.ray.session import open_session


def packed(experiment, checkout=None, **sections):
    parcel = pack(load_config(experiment.set(**sections)), checkout)
    paths = [Path(name) for name in parcel.files]
    top = checkout or experiment.folder
    return parcel, {path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top)}


def test_a_missing_package_is_named_and_costs_nothing(experiment, anthropic, monkeypatch):
    with monkeypatch.context() as without_ray:
        without_ray.setitem(sys.modules, "ray", None)
        with pytest.raises(ConfigError, match=r"pip install 'ray\[client\]'"):
            experiment.run(execution={"engine": "ray"})
    assert not anthropic.requests


def test_ray_imported_under_uv_run_is_not_left_to_upload_the_working_directory(experiment, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(is_initialized=lambda: False))
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    with pytest.raises(ConfigError, match="RAY_ENABLE_UV_RUN_RUNTIME_ENV=0"):
        open_session("auto").__enter__()


def test_the_default_engine_does_not_import_ray(experiment, whatifd):
    experiment.write("agent.py", "def run(trace_input, config, tool_cache): return config.system_prompt")
    experiment.set(
        target={"runner": "python:agent:run"}, scorer={"metrics": [{"name": "a", "check": {"regex": "."}}]}
    )
    done = whatifd("fork", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "whatifd.engines.local" in imported, "ray" in imported) == (
        0,
        True,
        False,
    )


def test_code_and_named_files_travel_but_not_the_store_or_large_traces(experiment):
    subprocess.run(["git", "init", "--quiet"], cwd=experiment.folder, check=True)
    wanted = {"agent/run.py", "agent/prompt.txt", "data/prompt.bin", "data/schema.bin", "data/watched.bin"}
    unwanted = {".whatifd/logs/notes.txt", "data/dump.bin", ".venv/pyvenv.cfg", ".venv/lib/module.py"}
    for name in wanted | unwanted:
        experiment.write(name, "{}")
    experiment.write(".gitignore", "data/\n")
    experiment.traces(trace(n) for n in range(6000))
    _, names = packed(
        experiment,
        change={"system_prompt": None, "system_prompt_file": "data/prompt.bin"},
        target={"runner": "python:agent.run:run", "watch": ["data/watched.bin"]},
        scorer={"metrics": [{"name": "shape", "check": {"json_schema_file": "data/schema.bin"}}]},
    )
    assert names == wanted | {".gitignore"}


def test_a_checkout_travels_without_its_copy_of_large_traces(experiment, tmp_path_factory):
    experiment.traces(trace(n) for n in range(6000))
    checkout = tmp_path_factory.mktemp("checkout")
    for name in ("agent.py", "traces.jsonl"):
        (checkout / name).write_text("old")
    assert packed(experiment, checkout)[1] == {"agent.py"}


def test_an_exec_runners_script_travels_but_not_its_interpreter(experiment):
    experiment.write("agent.py", "")
    parcel, names = packed(experiment, target={"runner": f"exec:{sys.executable} agent.py"})
    assert ("agent.py" in names, os.path.realpath(sys.executable) in parcel.files) == (True, False)


def test_only_the_secrets_that_the_job_needs_travel(experiment, monkeypatch):
    sent = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "SHOP_TOKEN", "SHOP_REGION")
    kept = ("DEPLOY_TOKEN", "GITHUB_TOKEN", "RAY_AUTH_TOKEN", "HTTPS_PROXY", "CUDA_VISIBLE_DEVICES")
    for name in sent + kept:
        monkeypatch.setenv(name, f"value-0123456789-{name.lower()}-end")
    experiment.write("agent.py", "import os; os.environ['SHOP_TOKEN']")
    experiment.write(".github/workflows/deploy.yml", "token: DEPLOY_TOKEN")
    dotenv = experiment.write(".env", "KEY=private")
    parcel, names = packed(experiment)
    assert set(parcel.env) & {*sent, *kept, "PATH", "HOME"} == set(sent)
    assert (".env" in names, str(dotenv) in parcel.dotenv_files) == (False, True)


def test_a_project_past_the_limit_is_refused_and_its_largest_file_named(experiment):
    os.truncate(experiment.write("weights.bin", ""), 600 * 2**20)
    with pytest.raises(ConfigError, match=r"at most 500 MB.*weights\.bin"):
        packed(experiment)
