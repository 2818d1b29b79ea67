"""Stored replays are priced as the config says now."""

import pytest

from tests.compare.test_command import AGENT, project  # noqa: F401
from whatifd import run_comparison


@pytest.mark.parametrize("target", [{}, {"runner": "python:agent:run"}], ids=["builtin", "relayed"])
def test_a_price_that_is_added_or_mended_holds_for_stored_replays(project, anthropic, target):  # noqa: F811
    project.write("agent.py", AGENT)
    names, path = (
        ["claude-small", "claude-unlisted"],
        project.set(scorer={"cache_mode": "auto"}, target=target),
    )
    assert run_comparison(path, models=names, settle_all=True).choice == "claude-small"
    anthropic.requests.clear()
    prices = {name: {"price": {"input": usd, "output": usd}} for name, usd in zip(names, (5, 2), strict=True)}
    report = run_comparison(project.set(models=prices), models=names)
    assert (report.choice, anthropic.requests) == ("claude-unlisted", [])
    # The stand-in counts the model's name among the tokens.
    assert [row.saving for row in report.candidates] == pytest.approx([0.5, 0.8], abs=0.02)
