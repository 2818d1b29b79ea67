"""A real model plays the user of the demo's claims agent. Run with `nox -s live_model`."""

import threading

import pytest

from examples.support_agent.claims_record import record
from tests.conftest import ROOT
from tests.project import codes
from tests.standins.provider import Provider

pytestmark = [pytest.mark.external, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def smollm(monkeypatch):
    """Served on loopback in float32, since a CPU without bfloat16 takes minutes for each call in that."""
    from transformers import pipeline

    generate, lock = pipeline("text-generation", MODEL, dtype="float32"), threading.Lock()

    def model(asked):
        chat = [{"role": "system", "content": asked.system}]
        chat += [{"role": message.role, "content": message.text} for message in asked.messages]
        with lock:
            return generate(chat, max_new_tokens=20, do_sample=False)[0]["generated_text"][-1]["content"]

    with Provider(model) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


def test_a_real_model_plays_the_user_and_is_found_unlike_the_real_ones(experiment, smollm):
    for name in ("claims.py", "claims_rules.py"):
        experiment.write(name, (ROOT / "examples/support_agent" / name).read_text(encoding="utf-8"))
    experiment.traces(trace for number in range(3) for trace in record(number))
    report = experiment.run(
        target={
            "runner": "python:claims:run",
            "fork": "conversation",
            "user_model": "anthropic/smollm2",
            "max_turns": 3,
        },
        change={"system_prompt": "You settle claims for damaged goods. Be brief."},
        scorer={"score_fn": "python:claims_rules:settled", "concurrency": 1},
        timeouts={"score_seconds": 900},
        reporting={"profile": "review"},
    )
    written = [turn for row in report.traces for turn in row.evidence.candidate.turns if turn.is_simulated]
    print(report, *(turn.user for turn in written), sep="\n")
    assert written
    assert all(turn.user.strip() and turn.text for turn in written)
    assert report.spend.model_calls == len(smollm.asked) >= len(written)
    # So small a model is no likeness of a customer, and the run has to see that for itself.
    assert codes(report) & {"simulation_unlike_production", "simulation_not_checked"}
    assert report.verdict_state == "inconclusive"
