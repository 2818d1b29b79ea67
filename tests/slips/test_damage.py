"""A run can be stopped, is not swamped by its input, fills no disk and survives a closed pipe."""

import gzip
import json
import os
import signal
import subprocess
import time
from textwrap import dedent

import pytest

from tests.conftest import COMMAND
from tests.project import trace
from tests.slips.project import DONT_SHIP, SHIP

SLOW_SOURCES = {
    "busy": "while True: pass",
    "waiting": "time.sleep(60)",
    "in a thread": "with ThreadPoolExecutor() as pool: pool.submit(time.sleep, 60).result()",
}
SOURCE = """
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

def traces():
    Path("reading").touch()
    {}
"""


@pytest.mark.parametrize(
    ("source", "stop"),
    [("busy", signal.SIGINT), ("waiting", signal.SIGTERM), ("in a thread", signal.SIGINT)],
)
def test_a_signal_stops_the_reading_of_a_source(project, source, stop):
    project.use_code()
    project.write("source.py", dedent(SOURCE).format(SLOW_SOURCES[source]))
    project.set(source={"adapter": "python", "path": None, "traces_provider": "python:source:traces"})
    with subprocess.Popen([COMMAND, "fork"], cwd=project.folder, stderr=subprocess.PIPE, text=True) as run:
        try:
            while not (project.folder / "reading").exists():
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.02)
            run.send_signal(stop)
            assert run.wait(timeout=2) == 2
        finally:
            run.kill()
        assert "Interrupted." in run.stderr.read()


def test_a_scorer_that_ends_its_own_children_does_not_stop_the_run(project):
    project.use_code(
        scorer="""
        import multiprocessing, time

        def score(case):
            if case.input.user_message == "question 0":
                child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
                child.start()
                time.sleep(0.2)
                child.terminate()
                time.sleep(1.6)
            return "BAD" not in case.replayed_output.text
        """
    )
    assert project.fork().code == SHIP


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("t.jsonl.gz", lambda: gzip.compress(b"\n" * 2**20) * 1000, "mostly blank lines"),
        ("t.csv.gz", lambda: gzip.compress(b"input\n" + b"\n" * 2**20) * 1000, "mostly empty rows"),
        ("t.jsonl", lambda: b"[" + b"[]," * 33_000_000 + b"[]]\n", "t.jsonl"),
        ("t.jsonl", lambda: b'{"input": "Hi", "a": [' + b"[]," * 33_000_000 + b"[]]}\n", "empty values"),
    ],
)
def test_a_swollen_file_is_refused_quickly_in_2_gb(project, name, content, complaint):
    project.use_code()
    path = project.folder / name
    path.write_bytes(content())
    project.set(source={"path": name})
    limited = ["sh", "-c", 'ulimit -v 2000000; exec "$0" fork', COMMAND]
    done = subprocess.run(limited, cwd=project.folder, capture_output=True, text=True, timeout=20)
    path.unlink()
    assert done.returncode == 2 and complaint in done.stderr and "Remove them" in done.stderr


def test_traces_with_blank_lines_between_them_still_ship(project):
    project.use_code()
    project.write("traces.jsonl", "".join(json.dumps(trace(n)) + "\n" * 50 for n in range(40)))
    assert project.fork().code == SHIP


def test_a_rerun_adds_almost_no_evidence_and_pruning_keeps_what_it_shares(project):
    def size():
        return sum(path.stat().st_size for path in evidence.iterdir())

    project.use_code()
    records = [trace(n, metadata={"page": f"page {n} " * 10_000}) for n in range(40)]
    project.traces(records)
    evidence = project.folder / ".whatifd" / "evidence"
    assert project.fork().code == SHIP
    (first,), before = evidence.glob("*.json"), size()
    assert project.fork().code == SHIP
    assert before > 3_000_000 and size() - before < before / 100

    for path in (first, *evidence.glob("*.sqlite")):
        os.utime(path, (0, 0))
    assert "and 1 files" in project.command("cache", "prune").stdout
    assert project.command("show", "t7").stdout.split().count("7") > 10_000
    assert project.command("cache", "prune", "--older-than-days=0").returncode == 0
    assert size() < 20_000


def into_closed_pipe(project, *arguments):
    """The exit code of a command whose stdout and stderr have no reader."""
    reader, writer = os.pipe()
    os.close(reader)
    try:
        return subprocess.call([COMMAND, *arguments], cwd=project.folder, stdout=writer, stderr=writer)
    finally:
        os.close(writer)


def test_a_closed_pipe_leaves_exit_codes_and_reports_alone(project):
    project.use_code()
    assert into_closed_pipe(project, "fork", "--output-json=a.json", "--output-md=/dev/stdout") == SHIP
    harm = "--set=change.system_prompt=HARM"
    assert into_closed_pipe(project, "fork", harm, "--output-json=b.json", "--print-paths") == DONT_SHIP
    assert into_closed_pipe(project, "diff", "a.json", "a.json") == SHIP
    assert into_closed_pipe(project, "diff", "a.json", "b.json", "--output-json=c.json") == DONT_SHIP
    assert json.loads((project.folder / "c.json").read_bytes())["verdict_state"] == "dont_ship"
    for arguments in (["--help"], ["traces", "--jsonl"], ["comment", "a.json"], ["cache", "stats"]):
        assert into_closed_pipe(project, *arguments) == 0, arguments
    assert into_closed_pipe(project, "show", "no-such-trace") == 2
    assert subprocess.call(["sh", "-c", '"$0" runs >&- 2>&-', COMMAND], cwd=project.folder) == 0


def test_a_report_on_stdout_follows_what_its_file_already_holds(project):
    project.use_code()
    log = project.write("log.txt", "earlier\n")
    with log.open("a") as stdout:
        command = [COMMAND, "fork", "--output-json=/dev/stdout"]
        assert subprocess.call(command, cwd=project.folder, stdout=stdout) == SHIP
    earlier, report = log.read_text(encoding="utf-8").split("\n", 1)
    assert (earlier, json.loads(report)["verdict_state"]) == ("earlier", "ship")


def test_cache_commands_look_after_the_evidence_even_with_no_store(project):
    project.use_code()
    project.traces(trace(n, metadata={"page": "private " * 100}) for n in range(40))
    assert project.fork().code == SHIP
    home = project.folder / ".whatifd"
    content, (run,) = home / "evidence/content.sqlite", home.glob("evidence/*.json")
    assert "All 1 kept runs are whole" in project.command("cache", "verify").stdout
    content.rename(home / "away")
    lacking = project.command("cache", "verify")
    assert lacking.returncode == 2 and run.name in lacking.stderr
    (home / "away").rename(content)
    for path in (run, *home.glob("*.sqlite*")):
        path.unlink()
    assert project.command("cache", "prune").returncode == 0
    assert b"private" not in content.read_bytes()


def test_cases_under_unknown_names_are_not_dropped_from_a_folder(project):
    project.use_code()
    project.write("data/easy.jsonl", "\n".join(json.dumps(trace(5 * n + 4)) for n in range(40)))
    project.write("data/labels.csv", "case,label\n" + "t4,pass\n" * 30)
    assert project.fork(source={"path": "data"}).code == SHIP
    project.write("data/hard.csv", "asked\n" + "".join(f"Where is order {5 * n}\n" for n in range(60)))
    run = project.fork(change={"system_prompt": "HARM"})
    assert run.code == 2 and "data/hard.csv" in run.output and "source.fields" in run.output
    (project.folder / "data/hard.csv").unlink()
    project.write("data/hard.json", json.dumps({"cases": [{"asked": "Where is order 5"}] * 60}))
    run = project.fork()
    assert run.code == 2 and "data/hard.json" in run.output
