import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from tests.conftest import ROOT
from tests.report.samples import full_report
from whatifd import Report, WhatifdError, cli
from whatifd.cli.options import config_option
from whatifd.cli.outputs import output_options
from whatifd.report import progress, text
from whatifd.report.privacy import apply_profile


@click.command()
@click.argument("verdict")
@click.option("--stopped", is_flag=True)
@config_option
@output_options
def gate(verdict, stopped, config_path, outputs):
    outputs.check(Path("traces.jsonl"))
    if verdict == "crash":
        raise WhatifdError("no run")
    report = apply_profile(full_report(verdict, run_id="same"), "default")
    sys.exit(outputs.finish(report, Path.cwd(), failed_to_run=stopped))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, **options: CliRunner().invoke(gate, line, **options)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ("", [0, 1, 2]),
        ("--fail-on dont-ship", [0, 1, 0]),
        ("--fail-on none", [0, 0, 0]),
        ("--fail-on none --stopped", [2, 2, 2]),
    ],
)
def test_exit_codes(run, options, codes):
    assert [
        run(f"{verdict} {options}").exit_code for verdict in ("ship", "dont_ship", "inconclusive")
    ] == codes


def test_a_new_run_keeps_the_earlier_reports(run):
    first, second = (json.loads(run(f"{verdict} --print-paths").stdout) for verdict in ("ship", "dont_ship"))
    assert (first["verdict"], second["verdict"]) == ("ship", "dont_ship")
    assert Report.load(first["report_json"]).verdict_state == "ship"
    assert "Don't Ship" in Path(second["report_md"]).read_text(encoding="utf-8")
    assert len(list(Path(".whatifd/reports").iterdir())) == 4


def test_each_format_goes_where_it_is_told(run):
    starts = {"json": "{", "md": "##", "html": "<!doctype", "junit": "<?xml", "csv": '"trace_id"'}
    result = run("ship " + " ".join(f"--output-{kind} new/r.{kind}" for kind in starts))
    assert result.stdout.startswith("Ship: ")
    for kind, start in starts.items():
        assert Path(f"new/r.{kind}").read_text(encoding="utf-8").startswith(start)
        assert f"Wrote new/r.{kind}" in result.stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--output-md whatifd.config.yaml", "a file that this run reads"),
        ("--output-json ./sub/../traces.jsonl", "a file that this run reads"),
        ("--output-json r --output-md r", "the file of --output-json"),
        ("--output-csv traces.jsonl/r.csv", "cannot be written"),
    ],
)
def test_a_bad_path_is_refused_and_nothing_is_lost(run, options, complaint):
    kept = [Path("whatifd.config.yaml"), Path("traces.jsonl")]
    for path in kept:
        path.write_text("mine", encoding="utf-8")
    assert complaint in str(run(f"ship {options}", env={"CI": "true"}).exception)
    assert [path.read_text(encoding="utf-8") for path in kept] == ["mine", "mine"]


@pytest.mark.parametrize(("ci", "left"), [("true", "r.json.previous"), ("", "r.json")])
def test_in_ci_a_failed_run_leaves_no_earlier_report_to_post(run, ci, left):
    run("ship --output-json r.json", env={"CI": ci})
    run("crash --output-json r.json", env={"CI": ci})
    assert [path.name for path in Path().glob("r.json*")] == [left]


def test_json_on_stdout_is_alone_there_and_no_heavy_library_is_loaded(tmp_path):
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.report.test_outputs import gate\n"
        "try: gate(['ship', '--output-json', '/dev/stdout'])\n"
        "finally: assert not {'jinja2', 'rich'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout)["verdict_state"] == "ship"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_narrow_terminal_gets_a_summary_that_fits(monkeypatch):
    monkeypatch.setattr(sys, "stdout", Terminal())
    monkeypatch.setenv("COLUMNS", "80")
    summary = str(full_report())
    assert max(map(len, summary.splitlines())) <= 80
    assert "Interval" in summary and "harmed" in summary


def run_cases(stream, monkeypatch, *, cases, seconds_each):
    now = [0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setenv("TERM", "xterm")
    with progress.Progress(stream) as shown:
        shown.expect(cases)
        shown.note("::error::a\x1b[2J")
        for _ in range(cases):
            now[0] += seconds_each
            shown.advance()
    return stream.getvalue()


def test_progress_is_a_few_plain_lines_in_a_log(monkeypatch):
    lines = run_cases(io.StringIO(), monkeypatch, cases=1000, seconds_each=0.125).splitlines()
    assert lines[:2] == [r": :error::a\x1b[2J", "250/1,000 done in 0:31, about 1:34 left"]
    assert len(lines) == 5


def test_progress_is_a_bar_on_a_terminal_and_is_cleared(monkeypatch):
    shown = run_cases(Terminal(), monkeypatch, cases=4, seconds_each=1)
    assert "\u2501" in shown and "2/4 done in 0:02" in shown
    assert shown.endswith("\x1b[2K") and shown.rindex("\x1b[?25l") < shown.index("\x1b[?25h") < shown.index(
        "2/4"
    )
    assert ": :error::a\\x1b[2J\n" in shown


def test_a_note_above_the_bar_is_neither_markup_nor_wrapped(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    note = "[bold]a[/oops] :smile: " + "word " * 100 + "end"
    with progress.Progress(stream := Terminal()) as shown:
        shown.expect(2)
        shown.note(note)
    assert note + "\n" in stream.getvalue()


def test_a_terminal_that_goes_away_does_not_end_the_run(monkeypatch):
    class Gone(Terminal):
        def write(self, text):
            super().write(text)
            if "1/4" in self.getvalue():
                raise OSError(errno.EIO, "Input/output error")

    assert "1/4" in run_cases(Gone(), monkeypatch, cases=4, seconds_each=1)


@pytest.mark.parametrize(("stream", "ci"), [(io.StringIO, ""), (Terminal, "true")])
def test_a_log_gets_each_row_whole_on_one_line(stream, ci, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream())
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    cell = "[red]a[/oops] :smile: " + "word " * 1000 + "end"
    _, row = text.columns(["Name", "Score"], [[cell + "\x1b[2J", "1"]], align="lr")
    assert row == cell + r"\x1b[2J      1"


def test_a_terminal_wraps_long_cells_and_reads_no_markup(monkeypatch):
    monkeypatch.setattr(sys, "stdout", Terminal())
    monkeypatch.setenv("COLUMNS", "30")
    cell = "[red]a[/oops] :smile: \x1b[2J " + "x" * 100
    _, *lines = text.columns(["N", "Why"], [["1", cell]])
    assert max(map(len, lines)) <= 30
    assert "".join("".join(lines).split()) == r"1[red]a[/oops]:smile:\x1b[2J" + "x" * 100


def test_wide_characters_line_up_on_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", Terminal())
    rows = [["\u6ce8\u6587", "1"], ["abcd", "2"]]
    assert text.columns(["Id", "N"], rows) == ["Id    N", "\u6ce8\u6587  1", "abcd  2"]


@pytest.mark.parametrize("command", ["##[error]", "##vso[task.complete]"])
def test_an_error_cannot_act_as_a_ci_command(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.run(["view", f"{command}.json"]) == 2
    assert f"## {command[2:]}" in capsys.readouterr().err
