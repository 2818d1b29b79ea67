"""`explain` and `compare`, where a case is a whole conversation."""

import json

from tests.conversations import shop
from tests.conversations.shop import PROMPT
from whatifd import CompareReport, run_comparison

NO_FAULT = {"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]}


def test_explain_finds_two_edits_that_harm_only_through_the_agents_history(experiment, cast, play_user, cli):
    experiment.traces(map(shop.recording, range(70)))
    experiment.write("prompt.md", "\n\n".join([PROMPT, "SMILE", "Be kind.", "HARM"]))
    play_user()
    experiment.set(change={"system_prompt": None, "system_prompt_file": "prompt.md"}, scorer=NO_FAULT)
    assert experiment.run().verdict_state == "dont_ship"
    done = cli("explain", "--output-json", "why.json")
    assert done.returncode == 0, done.stderr
    found = json.loads((experiment.folder / "why.json").read_text(encoding="utf-8"))
    assert [edit["role"] for edit in found["edits"]] == ["culprit", "cleared", "culprit"]
    offered = (experiment.folder / found["offer"]["prompt_file"]).read_text(encoding="utf-8")
    assert found["offer"]["verdict_state"] == "ship"
    assert "Be kind." in offered
    assert not ("SMILE" in offered and "HARM" in offered)


def test_compare_charges_each_candidate_for_its_turns_and_not_for_the_users(experiment, cast, cli):
    experiment.traces(map(shop.recording, range(36)))
    prices = {"claude-haiku-4-5": 10, "claude-small": 1, "claude-tiny": 0.1}
    experiment.set(
        change=None,
        scorer=NO_FAULT,
        models={name: {"price": {"input": usd, "output": usd}} for name, usd in prices.items()},
        candidates={
            "misled": {"model": "claude-tiny", "system_prompt": f"{PROMPT} SMILE HARM"},
            "slow": {"model": "claude-small", "system_prompt": f"{PROMPT} SLOW"},
            "kind": {"model": "claude-small", "system_prompt": f"{PROMPT} SMILE"},
        },
    )
    done = cli("compare", "--output-json", "c.json", "--output-html", "c.html")
    report = CompareReport.load(experiment.folder / "c.json")
    kind, misled, slow = sorted(report.candidates, key=lambda row: row.name)
    assert (done.returncode, report.choice, misled.state) == (0, "kind", "set_aside"), done.stdout
    assert cast.to_user
    assert slow.saving < kind.saving
    assert 0.89 < kind.saving < 0.91
    assert "conversations_compared" in {finding.code for finding in report.choice_report.decision_findings}
    page = (experiment.folder / "c.html").read_text(encoding="utf-8")
    assert f"Simulated user:</b> {shop.CONSENT}" in page
    assert "It is cancelled. :)" in page


def test_compare_chooses_nothing_on_a_user_who_leaves_before_the_harm(experiment, cast, play_user):
    experiment.traces(map(shop.recording, range(30)))
    play_user("return None")
    candidates = {"misled": {"system_prompt": f"{PROMPT} SMILE HARM"}}
    report = run_comparison(experiment.set(change=None, scorer=NO_FAULT), candidates=candidates)
    assert (report.choice, report.exit_code) == (None, 2)
    assert "unlike production" in report.candidates[0].summary
