"""A session evaluates any number of variants, in a loop if need be."""

import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from tests.project import PROMPT
from tests.slips.project import AGENT
from tests.standins.anthropic import text
from whatifd.config import load_config
from whatifd.errors import ConfigError
from whatifd.experiment.session import Session
from whatifd.replay.cases import cases_of
from whatifd.replay.code import Code
from whatifd.replay.variant import Edits, Variant
from whatifd.traces.adapters import iter_traces
from whatifd.verdict.decide import decide

CONTROL = Variant("control")
KIND, HARMFUL = (Variant(name, edits=Edits(system_prompt=name)) for name in ("Be kind.", "HARM"))


@pytest.mark.parametrize("runner", ["builtin", "python:agent:run"])
def test_three_variants_in_one_session(experiment, anthropic, runner):
    experiment.write("agent.py", AGENT)
    config = load_config(experiment.set(target={"runner": runner}))
    cases = [case for trace in iter_traces(config) for case in cases_of(trace)]

    async def evaluate():
        async with Session(config) as session:
            return await session.evaluate([CONTROL, KIND, HARMFUL], cases)

    scores = asyncio.run(evaluate())
    verdicts = [decide(*scores.pair(CONTROL, variant)).verdict_state for variant in (KIND, HARMFUL)]
    assert verdicts == ["ship", "dont_ship"]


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
