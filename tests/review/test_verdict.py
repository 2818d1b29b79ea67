"""How labels reach a verdict: that of the run that was reviewed, and those of later runs."""

import itertools
import json
import shutil

import pytest

from tests.project import codes, trace
from tests.replay.harness import commit
from tests.review.people import agent, sit
from whatifd import Report, WhatifdError, run_comparison
from whatifd.history.store import RunStore
from whatifd.report.data import ArmEvidence, CallEvidence, TurnEvidence
from whatifd.report.kept import write_kept
from whatifd.review.kept_run import open_run
from whatifd.review.labelled import with_labels
from whatifd.review.pairs import pairs_of
from whatifd.review.sitting import Sitting
from whatifd.review.store import load_labels
from whatifd.verdict.records import Finding


def with_rows(report, change):
    return report.model_copy(update={"traces": [row.model_copy(update=change(row)) for row in report.traces]})


def with_evidence(report, change):
    return with_rows(report, lambda row: {"evidence": row.evidence.model_copy(update=change(row.evidence))})


def swapped(report):
    return with_evidence(report, lambda was: {"control": was.candidate, "candidate": was.control})


def test_harm_that_the_judge_missed_blocks_the_reviewed_run_everywhere(kept, cli):
    report = sit(kept, "-" * 8)
    assert (report.verdict_state, report.decision_findings[0].code) == ("dont_ship", "labels_show_harm")
    (cohort,) = report.labels.cohorts
    assert (cohort.judge.mean, cohort.corrected.mean, cohort.counts.worse) == (0, -1, 8)
    assert Report.load(kept.path) == report
    assert [(run.verdict_state, run.passing) for run in RunStore(kept.project).runs] == [("dont_ship", False)]
    result = cli("review", "--summary")
    assert (result.returncode, "8 worse and 0 better" in result.stdout) == (1, True)
    (stored,) = (kept.project / ".whatifd/runs/labels").iterdir()
    assert not any(word in stored.read_text() for word in ("question", "Rude", "Polite"))

    stored.unlink()
    assert (kept.refresh().verdict_state, RunStore(kept.project).runs[0].passing) == ("ship", True)
    assert not any(code.startswith("labels") for code in codes(kept.report))


@pytest.mark.parametrize("answers", ["=" * 30, "-+" * 15, "+" * 10, "-=-=+==+=-", "???=="])
def test_labels_that_show_no_harm_leave_a_ship(kept, answers):
    assert sit(kept, answers).verdict_state == "ship"


def test_later_runs_are_held_by_the_labels_until_the_change_is_mended(kept, experiment, anthropic, cli):
    anthropic.agent = agent
    sit(kept, "-" * 8)
    experiment.set(name="renamed")
    same_outputs = cli("fork")
    assert same_outputs.returncode == 1
    assert "Corrected" in same_outputs.stdout

    # As in CI: only the committed labels are there, and the model words its answers anew.
    home = experiment.folder / ".whatifd"
    shutil.move(home / "runs/labels", experiment.folder / "labels")
    shutil.rmtree(home)
    (home / "runs").mkdir(parents=True)
    shutil.move(experiment.folder / "labels", home / "runs/labels")
    anthropic.agent = lambda body: f"{agent(body)}, in other words"
    fresh = experiment.run(name=None)
    assert (fresh.verdict_state, fresh.labels.cohorts[0].other_outputs.worse) == ("dont_ship", 8)
    assert experiment.run(change={"system_prompt": "You are a calm support agent."}).verdict_state == "ship"


def test_the_reports_in_the_project_follow_under_their_own_profile(kept, experiment, anthropic, cli):
    anthropic.agent = agent
    cli("fork", "--profile", "minimal")
    newest = open_run(None, None, Report)
    sit(newest, "-" * 8)
    folder = experiment.folder / ".whatifd/reports"
    written = json.loads((folder / newest.path.name).read_text())
    assert (written["verdict_state"], written["traces"], written["labels"]["pairs"]) == ("dont_ship", [], [])
    assert "| baseline | 8 of 30 pairs |" in (folder / f"{newest.path.stem}.md").read_text()
    assert kept.refresh().verdict_state == "dont_ship"
    assert open_run(None, None, Report).path == newest.path


def test_labelling_on_does_not_take_harm_back(kept):
    sit(kept, "-" * 8)
    assert sit(kept, "+" * 22).verdict_state == "dont_ship"


def test_a_doubt_is_lifted_by_labels_that_show_no_harm_and_not_by_one_more(kept):
    assert sit(kept, "-" * 6).verdict_state == "inconclusive"
    report = sit(kept, "++")
    assert report.labels.cohorts[0].corrected.ci_upper > 0
    assert (report.verdict_state, report.decision_findings[0].code) == ("inconclusive", "labels_suggest_harm")
    assert sit(kept, "++++").verdict_state == "ship"


def test_picked_pairs_are_shown_but_neither_estimate_nor_relabel(kept):
    before = sit(kept, "=" * 5).labels.cohorts
    report = sit(kept, "-" * 30, traces=[row.trace_id for row in kept.report.traces])
    assert (report.labels.cohorts, report.labels.picked.worse, report.verdict_state) == (before, 30, "ship")
    assert "picked_labels_disagree" in codes(report)
    assert len(Sitting(kept.project, report, count=99).queue) == 25
    with pytest.raises(WhatifdError, match="'t99'"):
        Sitting(kept.project, report, count=9, traces=["t99"])


def test_a_skip_widens_the_interval_both_ways_and_is_asked_again(kept):
    skipping = sit(kept, "=?" * 10).labels.cohorts[0]
    assert skipping.skipped == 10
    assert skipping.corrected.ci_lower < -0.5 < 0.5 < skipping.corrected.ci_upper
    answered = sit(kept, "=" * 10).labels.cohorts[0]
    assert (answered.skipped, answered.corrected.count) == (0, 20)
    assert answered.corrected.ci_lower > -0.2


def test_only_an_unbroken_start_of_the_order_is_a_sample(kept):
    sit(kept, "=" * 10)
    third = pairs_of(kept.report)[2].row.evidence
    changed = with_evidence(
        kept.report, lambda e: {"candidate": ArmEvidence(text="New")} if e == third else {}
    )
    (cohort,) = with_labels(changed, load_labels(kept.project)).labels.cohorts
    assert (cohort.corrected.count, cohort.waiting, cohort.other_outputs.same) == (2, 7, 1)


def test_many_pairs_of_one_cluster_are_one_piece_of_evidence(kept):
    kept.report = with_rows(kept.report, lambda row: {"cluster": row.cluster % 3})
    report = sit(kept, "-" * 30)
    assert (report.verdict_state, report.labels.cohorts[0].corrected.ci_upper > 0) == ("ship", True)


def test_labels_follow_the_outputs_when_the_change_is_reverted(kept):
    report = with_labels(swapped(sit(kept, "-" * 8)), load_labels(kept.project))
    assert (report.verdict_state, report.labels.cohorts[0].counts.better) == ("ship", 8)


def test_labels_never_raise_a_verdict_or_overrule_a_broken_run(kept):
    sit(kept, "-" * 8)
    broken = [Finding(code="control_broken", severity="blocks_all", message="The control is broken.")]
    update = {"verdict_state": "inconclusive", "decision_findings": broken, "labels": None}
    report, files = kept.report.model_copy(update=update), load_labels(kept.project)
    assert with_labels(report, files).verdict_state == "inconclusive"
    blocked = swapped(report).model_copy(update={"verdict_state": "dont_ship"})
    assert with_labels(blocked, files).verdict_state == "dont_ship"


@pytest.mark.parametrize(("answers", "state"), [("=" * 20, "inconclusive"), ("++=+" * 5, "ship")])
def test_a_rescue_that_only_the_judge_sees_does_not_ship(kept, answers, state):
    cohorts = [kept.report.cohort_results[0].model_copy(update={"name": "failure"})]
    rescued = with_rows(kept.report, lambda row: {"cohort": "failure", "delta": 1.0})
    kept.report = rescued.model_copy(update={"cohort_results": cohorts})
    report = sit(kept, answers)
    fresh = with_evidence(report, lambda was: {"candidate": ArmEvidence(text="In other words")})
    assert [each.verdict_state for each in (report, with_labels(fresh, load_labels(kept.project)))] == [
        state
    ] * 2


def test_the_browser_is_told_the_same_whatever_the_arms_and_scores(kept):
    def told(report):
        sitting, states = Sitting(kept.project / "elsewhere", report, count=30), []
        while pair := sitting.current:
            states.append(json.dumps(sitting.state()))
            sitting.answer(pair.key, "skip")
        return states

    (kept.project / "elsewhere").mkdir()
    judged = with_evidence(
        with_rows(swapped(kept.report), lambda row: {"delta": -1.0, "candidate": 0.0, "cohort": "failure"}),
        lambda was: {
            "metadata": {"reward": "0"},
            "candidate": was.candidate.model_copy(update={"reasoning": "Bad.", "repeats": [0.0, 1.0]}),
        },
    )
    states = told(kept.report)
    assert told(judged) == states
    assert 8 < sum(state.index("Rude") < state.index("Polite") for state in states) < 22


def test_the_browser_is_not_told_which_conversation_left_the_recording(kept):
    turns = [TurnEvidence(user="And then?", text="Done.", is_simulated=True)]
    report = with_evidence(kept.report, lambda was: {"candidate": ArmEvidence(text="Done.", turns=turns)})
    outputs = Sitting(kept.project, report, count=1).state()["pair"]["outputs"]
    assert {"text": "Done.", "turns": [{"user": "And then?", "text": "Done."}]} in outputs


def test_the_first_repeat_is_shown_and_equal_or_partial_outputs_are_not(kept):
    def change(was):
        number = int(was.input.split()[-1])
        if number < 10:
            return {"candidate": was.control if number % 2 else ArmEvidence(text="", partial=True)}
        return {"candidate": ArmEvidence(text="The lowest"), "first_repeat": {"candidate": was.candidate}}

    kept.report = with_evidence(kept.report, change)
    queue = Sitting(kept.project, kept.report, count=99).queue
    assert (len(queue), any("lowest" in str(pair.outputs) for pair in queue)) == (20, False)
    assert sit(kept, "+" * 20).labels.cohorts[0].corrected.mean == 20 / 25


def test_a_damaged_file_of_labels_stops_a_run_before_it_pays(kept, anthropic, cli):
    sit(kept, "-")
    next((kept.project / ".whatifd/runs/labels").iterdir()).write_text("<<<<<<< HEAD")
    result = cli("fork")
    assert (result.returncode, "is damaged" in result.stderr, anthropic.requests) == (2, True, [])


def test_a_report_without_its_evidence_says_what_to_do(kept, cli):
    (kept.project / "report.json").write_text(kept.report.to_json())
    assert "not on this machine" not in cli("review", "report.json", "--summary").stderr
    shutil.rmtree(kept.project / ".whatifd")
    assert "not on this machine" in cli("review", "report.json").stderr


def in_other_words(body):
    return f"{agent(body)}, in other words"


@pytest.mark.parametrize(
    "change",
    [
        {"system_prompt": None, "system_prompt_file": "prompt.md"},
        {"system_prompt": None, "prompt_edits": [{"find": "helpful", "replace": "kind"}]},
        {"model": "anthropic/claude-haiku-4-5"},
    ],
)
def test_a_labelled_change_is_known_however_it_is_spelt(kept, experiment, anthropic, change):
    sit(kept, "-" * 8)
    (experiment.folder / ".whatifd/store.sqlite").unlink()
    anthropic.agent = in_other_words
    experiment.write("prompt.md", "You are a kind\r\nsupport agent.\r\n")
    report = experiment.run(name="renamed", change=change)
    assert (report.verdict_state, report.labels.cohorts[0].other_outputs.worse) == ("dont_ship", 8)


def test_compare_does_not_choose_a_labelled_change(kept, experiment, anthropic):
    sit(kept, "-" * 8)
    (experiment.folder / ".whatifd/store.sqlite").unlink()
    anthropic.agent = in_other_words
    prompt = experiment.write("kind.md", "You are a kind support agent.\n")
    report = run_comparison(experiment.set(change=None), prompts=[str(prompt)], choose="best")
    assert (report.choice, report.verdict_state) == (None, "dont_ship")


def test_a_labelled_code_edit_is_known_on_a_later_base_and_without_stray_files(experiment, anthropic):
    code = "import os\ndef answer(question):\n    return f'Polite: {question} ' + os.environ['MOOD']\n"
    experiment.set(change=None, target={"runner": "python:app:answer"}, selection={"probes": False})
    commit(experiment.folder, {"app.py": code})
    strays = [experiment.write(name, "1") for name in ("notes.json", "scratch.py")]

    def run(tone, mood):
        experiment.write("app.py", code.replace("Polite", tone))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MOOD", mood)
            return experiment.run().verdict_state

    assert run("Rude", "today") == "ship"
    sit(open_run(None, None, Report), "-" * 8)
    for path in strays:
        path.unlink()
    commit(experiment.folder, {"app.py": f"{code}OTHER = 1\n"})
    code += "OTHER = 1\n"
    assert (run("Rude", "tomorrow"), run("Calm", "tomorrow")) == ("dont_ship", "inconclusive")
    assert sit(open_run(None, None, Report), "=" * 10).verdict_state == "ship"


def test_every_kept_run_of_the_change_follows_the_labels(kept, experiment, anthropic, cli):
    anthropic.agent = agent
    assert cli("fork").returncode == 0
    sit(kept, "-" * 8)
    assert cli("review", kept.path.stem, "--summary").returncode == 1
    assert [(run.verdict_state, run.passing) for run in RunStore(kept.project).runs] == [
        ("dont_ship", False)
    ] * 2


def test_what_another_command_wrote_during_a_sitting_is_kept(kept):
    write_kept(kept.path, kept.report.model_copy(update={"summary": "Written since."}))
    assert sit(kept, "=").summary == "Written since."
    kept.path.unlink()
    with pytest.raises(WhatifdError, match="Your labels are kept"):
        sit(kept, "=")


def test_gains_in_another_experiment_do_not_make_up_for_harm(kept):
    sit(kept, "-" * 8)
    (own,) = load_labels(kept.project)
    gains = [
        own.labels[0].model_copy(
            update={"pair": str(n), "answer": "better", "cluster": str(n), "trace_id": ""}
        )
        for n in range(20)
    ]
    other = own.model_copy(update={"experiment": "other", "labels": gains})
    assert with_labels(kept.report, [other, own]).verdict_state == "dont_ship"


def test_a_few_bad_labels_warn(kept):
    report = sit(kept, "-" * 4)
    assert (report.verdict_state, "labels_lean_to_harm" in codes(report)) == ("ship", True)


def test_a_run_on_picked_traces_gives_no_random_sample(kept):
    picked = [Finding(code="traces_hand_picked", severity="blocks_ship", message="Picked.")]
    kept.report = kept.report.model_copy(update={"decision_findings": picked})
    labels = sit(kept, "-" * 8).labels
    assert (labels.cohorts, labels.picked.worse) == ([], 8)


@pytest.mark.parametrize(("is_steady", "state"), [(True, "dont_ship"), (False, "ship")])
def test_one_case_of_a_fixed_set_blocks_if_its_repeats_are_alike(experiment, anthropic, is_steady, state):
    draws = itertools.count()
    anthropic.agent = agent if is_steady else lambda body: f"{agent(body)} {next(draws)}"
    experiment.traces(map(trace, range(5)))
    assert experiment.run(source={"fixed_set": True}).verdict_state == "ship"
    assert sit(open_run(None, None, Report), "==-").verdict_state == state


def test_the_order_of_a_calls_arguments_is_no_difference(kept):
    def output(arguments):
        return ArmEvidence(text="Done.", tool_calls=[CallEvidence(name="find", args=arguments, output=None)])

    arms = {"control": output('{"a": 1, "b": 2}'), "candidate": output('{"b":2,"a":1}')}
    with pytest.raises(WhatifdError, match="nothing to label"):
        Sitting(kept.project, with_evidence(kept.report, lambda was: arms), count=1)
