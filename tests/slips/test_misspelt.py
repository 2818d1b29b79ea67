"""Names in the config that the traces do not have."""

import json

import pytest

from tests.project import LOOKUP, trace
from tests.slips.project import INCONCLUSIVE, SHIP
from whatifd import ConfigError, Trace, run_pipeline
from whatifd.api import run_fork
from whatifd.config import load_config
from whatifd.experiment.options import ForkOptions


def records(count=40):
    return [
        trace(
            number,
            tool=True,
            tags=["internal", "v1"] if number % 10 == 0 else ["premium"],
            metadata={"tenant": f"shop{number % 3}", "plan": "starter"}
            | ({"rare": 1} if number == 0 else {}),
        )
        for number in range(count)
    ]


def only(text):
    return {"selection": {"baseline_cohort": {"filter": text}}}


def test_a_misspelt_cluster_key_stops_the_run(project):
    project.traces(records())
    project.use_code()
    run = project.fork(decision={"cluster_key": "metadata.tennant"})
    assert (run.code, run.report) == (INCONCLUSIVE, None)
    assert "Did you mean 'metadata.tenant'?" in run.output
    assert project.fork(decision={"cluster_key": "metadata.rare", "slice_key": "plan"}).code == SHIP


@pytest.fixture
def dry_run(experiment, anthropic):
    experiment.traces(records())

    def run(**sections):
        return run_fork(load_config(experiment.set(**sections)), ForkOptions(dry_run=True)).lines[-1]

    return run


@pytest.mark.parametrize(
    ("sections", "advice"),
    [
        ({"decision": {"cluster_key": "user_id"}}, "Name a key"),
        ({"decision": {"cluster_key": "metadata.region"}}, "Name a key"),
        ({"decision": {"slice_key": "Plan"}}, "'plan'"),
        ({"decision": {"slice_key": "metadata.tenatn"}}, "'metadata.tenant'"),
        (only("not-tag:interal"), "'internal'"),
        (only("tag:internal|premum"), "'premium'"),
        (only("metadata.tenant:shop0|Shop1"), "'shop1'"),
        ({"target": {"tools": {"look_up": {"on_miss": "simulate"}}}}, "'lookup'"),
        ({"target": {"tools": {"lookup": {"ignore_args": ["orders"]}}}}, "'order'"),
    ],
)
def test_a_slip_is_named(dry_run, sections, advice):
    with pytest.raises(ConfigError, match=f"no trace has .*{advice}"):
        dry_run(**sections)


@pytest.mark.parametrize(
    "sections",
    [
        {"decision": {"cluster_key": "metadata.rare"}} | only("tag:premium"),
        {"decision": {"slice_key": "region"}},
        only("not-tag:external|test|v2"),
        only("not-tag:internal|Internal"),
        only("model:anthropic/claude-haiku-4-5,tool:lookup"),
        {"target": {"tools": {"refund": {"result": "ok"}, "lookup": {"ignore_args": ["time"]}}}},
    ],
)
def test_other_names_are_no_slips(dry_run, sections):
    assert "could start" in dry_run(**sections)


def test_a_tool_that_the_change_adds_is_no_slip(dry_run, experiment):
    experiment.write("tools.json", json.dumps([LOOKUP, {"name": "lookups"}]))
    target = {"tools": {"lookups": {"result": "none"}}}
    assert "could start" in dry_run(target=target, change={"tools_file": "tools.json"})


def test_a_tool_in_the_runners_code_is_no_slip(dry_run, experiment):
    target = {"runner": "python:agent:run", "tools": {"lookups": {"result": "none"}}}
    experiment.write("agent.py", "def run(trace_input, config, tool_cache): ...\n")
    with pytest.raises(ConfigError, match="'lookup'"):
        dry_run(target=target)
    experiment.write("tools.py", "def lookups(): ...\n")
    assert "could start" in dry_run(target=target)


@pytest.mark.parametrize("policy", [{"cluster_key": "metadata.tennant"}, {"slice_key": "tennant"}])
def test_run_pipeline_checks_its_keys_before_any_call(policy):
    traces, called = [Trace(trace_id=f"t{n}", metadata={"tenant": n % 3}) for n in range(40)], []
    with pytest.raises(ConfigError, match=r"policy\.\w+_key: .*tenant'\?"):
        run_pipeline(traces, called.append, policy=policy)
    assert not called
