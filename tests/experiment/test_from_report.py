"""A report's traces, replayed where none of its run's records are."""

import shutil

from tests.experiment.test_fewer_calls import conversation, unlucky_at_first
from whatifd import Report


def test_harm_that_only_a_later_look_found_is_found_again(experiment, anthropic, cli):
    experiment.traces(conversation(number, 4) for number in range(60))
    experiment.set(selection={"baseline_cohort": {"limit": 30, "max_limit": 240}, "probes": False})
    anthropic.agent = unlucky_at_first(0, is_harmed=lambda asked: True)
    first_look = {row.trace_id for row in experiment.run(change={"system_prompt": "Be kind."}).traces}
    shutil.rmtree(experiment.folder / ".whatifd")
    anthropic.agent = unlucky_at_first(
        2, is_harmed=lambda asked: f"t{asked.split()[-1].partition('.')[0]}" not in first_look
    )
    assert cli("fork", "--output-json", "first.json").returncode == 1
    shutil.rmtree(experiment.folder / ".whatifd")
    assert cli("fork", "--from-report", "first.json", "--output-json", "again.json").returncode == 1
    first, again = (Report.load(experiment.folder / name) for name in ("first.json", "again.json"))
    assert [row.case for row in again.traces] == [row.case for row in first.traces]
