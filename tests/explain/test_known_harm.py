"""An offer does not ship over harm that is known, though its own sample shows none."""

from itertools import chain, cycle

import pytest

from tests.explain.test_code import branch, edit  # noqa: F401
from tests.explain.test_prompts import RULES, agent, number_of, shop  # noqa: F401
from tests.project import PROMPT, codes, trace
from tests.review.people import sit
from tests.standins.anthropic import text
from whatifd import Report, explain_run
from whatifd.review.kept_run import open_run

# ruff: noqa: F811


def offered(project):
    found = explain_run(project.path)
    assert found.offer.without == [1]
    return Report.load(found.offer.report_file)


def test_an_offer_pays_for_no_repeats_on_account_of_the_run_that_it_mends(shop, anthropic):
    anthropic.agent = lambda body: "Good" if number_of(body) % 4 != 1 else agent(body)
    shop.run()
    shop.run()
    report = offered(shop)
    assert report.verdict_state == "ship" and "repeated_after_harm" not in codes(report)


def test_a_prompt_that_fork_blocked_gets_no_second_chance(shop, anthropic):
    whole = shop.folder.joinpath("prompt.md").read_text(encoding="utf-8")
    shop.write("prompt.md", whole.replace(f"{RULES[1]}\n\n", ""))
    anthropic.agent = lambda body: "BAD" if "short" in text(body["system"]) else "Good"
    first = shop.run()
    anthropic.agent = agent  # From here on, that harm happens not to show.
    shop.write("prompt.md", whole)
    shop.run()
    report = offered(shop)
    assert (first.verdict_state, report.verdict_state) == ("dont_ship", "inconclusive")
    assert first.runtime.run_id in report.summary


def test_nor_does_code_that_fork_blocked(branch, monkeypatch):
    edit(branch, "return 'Hello'", "return __import__('os').environ.get('UNLUCKY', 'Hi')")
    monkeypatch.setenv("UNLUCKY", "BAD")
    assert branch.fork().code == 1
    monkeypatch.delenv("UNLUCKY")
    edit(branch, "return 'Good'\n", "return 'BAD' if number % 2 else 'Good'\n")
    offer = branch.fork("--explain").report["explanation"]["offer"]
    assert offer["verdict_state"] == "inconclusive" and "this very change" in offer["summary"]


def test_harm_that_people_saw_in_the_whole_change_holds_the_offer(shop, anthropic):
    anthropic.agent = lambda body: f"{'Rude' if 'short' in text(body['system']) else 'Polite'} {agent(body)}"
    shop.run()
    assert "labels_show_harm" in codes(sit(open_run(None, None, Report), "-" * 10))
    report = offered(shop)
    assert report.verdict_state == "inconclusive" and report.decision_findings[0].code.startswith("label")


@pytest.mark.parametrize(("answers", "verdict"), [(["BAD"], "inconclusive"), (["BAD", "Good"], "ship")])
def test_one_case_that_still_does_badly_blocks_unless_it_is_flaky(shop, anthropic, answers, verdict):
    """The control is the recording, so the search cannot tell what else broke that case."""
    shop.traces(trace(n) for n in range(100))
    script = chain(["BAD"] * 10, cycle(answers))

    def model(body):
        number = number_of(body)
        return next(script) if number == 2 else agent(body) if number % 5 == 1 else "Good"

    anthropic.agent = model
    shop.run(control={"mode": "recorded"}, selection={"baseline_cohort": {"limit": 100}})
    report = offered(shop)
    assert report.verdict_state == verdict
    assert ("harm_not_explained" in codes(report)) is (verdict != "ship")


def test_the_replays_of_an_earlier_runs_fallen_cases_are_counted(shop, anthropic):
    """The offer's sample lacks the cases that fell under another prompt, so it replays them."""
    whole = shop.folder.joinpath("prompt.md").read_text(encoding="utf-8")
    shop.write("prompt.md", f"{PROMPT}\n\n{RULES[1]}\n")
    assert shop.run(selection={"seed": 7}).verdict_state == "dont_ship"
    shop.write("prompt.md", whole)
    shop.run(selection={"seed": 8})
    found = explain_run(shop.path)
    assert found.search_replays + found.verdict_replays >= found.spend.model_calls
    assert found.verdict_replays >= 2 * found.offer.traces + 48
