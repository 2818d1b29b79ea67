"""A session evaluates any number of variants, in a loop if need be."""

import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from tests.project import PROMPT
from tests.slips.project import AGENT
from tests.slips.project import Project as GitProject
from tests.standins.anthropic import text
from whatifd import git
from whatifd.config import load_config
from whatifd.errors import ConfigError
from whatifd.experiment.conclude import conclude
from whatifd.experiment.control import choose_control
from whatifd.experiment.options import ForkOptions
from whatifd.experiment.session import Session
from whatifd.experiment.start import Forks
from whatifd.replay.cases import cases_of
from whatifd.replay.code import Code
from whatifd.replay.variant import Edits, Variant
from whatifd.report.result import BaseReport
from whatifd.store.project import Project
from whatifd.traces.adapters import iter_traces

CONTROL = Variant("control")
KIND, HARMFUL = (Variant(name, edits=Edits(system_prompt=name)) for name in ("Be kind.", "HARM"))


def with_forks(config, work):
    async def opened():
        async with Session(config) as session:
            choice = choose_control(config, Project(config))
            return await work(await Forks.open(session, choice, ForkOptions(), lambda *_: []))

    return asyncio.run(opened())


def report_of(run):
    return conclude(run, BaseReport, "default", seconds=0).report


async def verdict(forks, variant, **options):
    run = forks.run(variant, is_kept=False, **options)
    await run.settle()
    return report_of(run)


@pytest.mark.parametrize("runner", ["builtin", "python:agent:run"])
def test_three_variants_in_one_session(experiment, anthropic, runner):
    experiment.write("agent.py", AGENT)
    config = load_config(experiment.set(target={"runner": runner}))

    async def work(forks):
        return [(await verdict(forks, variant)).verdict_state for variant in (KIND, HARMFUL)]

    assert with_forks(config, work) == ["ship", "dont_ship"]
    assert not list(config.folder.glob(".whatifd/**/*report*"))


def test_a_sample_that_passes_is_no_ship_until_every_check_is_made(experiment, anthropic):
    async def work(forks):
        run = forks.run(KIND, is_kept=False)
        while await run.look():
            pass
        early = report_of(run)
        await run.settle()
        return early, report_of(run)

    early, settled = with_forks(load_config(experiment.set()), work)
    assert (early.verdict_state, early.decision_findings[0].code) == ("inconclusive", "run_not_finished")
    assert settled.verdict_state == "ship"


def test_traces_can_be_left_out_of_the_sample(experiment, anthropic):
    config = load_config(experiment.set())
    ids = [trace.trace_id for trace in iter_traces(config)]
    report = with_forks(config, lambda forks: verdict(forks, KIND, leave_out=ids[:5]))
    assert {row.trace_id for row in report.traces} == set(ids[5:])


def test_a_session_can_be_asked_again_and_pays_only_for_what_is_new(experiment, anthropic):
    config = load_config(experiment.set())
    cases = [case for trace in iter_traces(config) for case in cases_of(trace)]

    async def one_by_one():
        async with Session(config) as session:
            for variant in (KIND, HARMFUL):
                await session.evaluate([CONTROL, variant], cases)

    asyncio.run(one_by_one())
    prompts = Counter(text(body["system"]) for body in anthropic.agent_calls)
    assert prompts == {PROMPT: 20, "Be kind.": 20, "HARM": 20}


def test_a_name_stands_for_one_variant(experiment, tmp_path):
    """Results and processes are kept by name, so a second variant would get the first one's scores."""
    session = Session(load_config(experiment.set()))
    with pytest.raises(ConfigError, match="Two variants are named 'control'"):
        session.admit([CONTROL, replace(HARMFUL, name="control")])
    session.admit([CONTROL, KIND])
    with pytest.raises(ConfigError, match="Two variants are named 'control'"):
        session.admit([replace(CONTROL, code=Code(checkout=tmp_path))])


def test_a_candidate_with_a_checkout_is_judged_by_its_own_code(experiment):
    """The working tree has a harmful edit, and one that no replay reaches. The checkout has neither."""
    base = "def run(trace_input, config, tool_cache):\n    return 'Good'\n"
    project = GitProject(experiment.folder, None)
    project.use_code(base)
    project.write("rare.py", "def rare():\n    return 1\n")
    project.git("init", "-b", "main")
    project.git("add", ".")
    project.git("commit", "-m", "Base")
    project.write("agent.py", base.replace("'Good'", "'BAD'") + "from rare import rare\n")
    project.write("rare.py", "def rare():\n    return 2\n")
    config = load_config(project.set(change=None, control={"ref": "main"}))

    async def work(forks):
        with git.checkout(config.folder, "main") as copy:
            same = await verdict(forks, Variant("same", Code(checkout=copy, fingerprint="same")))
            (copy / "agent.py").write_text(base.replace("Good", "Fine"), encoding="utf-8")
            fine = await verdict(forks, Variant("fine", Code(checkout=copy, fingerprint="fine")))
        return same, fine

    same, fine = with_forks(config, work)
    assert (same.verdict_state, same.decision_findings[0].code) == ("inconclusive", "change_not_exercised")
    assert fine.verdict_state == "ship"
