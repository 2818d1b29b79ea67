"""A real model plays the user of the demo's claims agent. Run with `nox -s live_model`."""

import pytest

from examples.support_agent.claims_record import record
from tests.conftest import ROOT
from tests.project import codes

pytestmark = [pytest.mark.external, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_real_model_plays_the_user_and_is_found_unlike_the_real_ones(experiment, monkeypatch):
    from huggingface_hub import snapshot_download

    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("claims.py", "claims_rules.py"):
        experiment.write(name, (ROOT / "examples/support_agent" / name).read_text(encoding="utf-8"))
    experiment.traces(trace for number in range(5) for trace in record(number))
    report = experiment.run(
        target={
            "runner": "python:claims:run",
            "fork": "conversation",
            "user_model": f"hf/{MODEL}",
            "max_turns": 3,
        },
        change={"system_prompt": "You settle claims for damaged goods. Be brief."},
        scorer={"score_fn": "python:claims_rules:settled", "max_tokens": 48},
        timeouts={"score_seconds": 900},
        reporting={"profile": "review"},
    )
    written = [turn for row in report.traces for turn in row.evidence.candidate.turns if turn.is_simulated]
    print(report, *(turn.user for turn in written), sep="\n")
    assert written
    assert all(turn.user.strip() and turn.text for turn in written)
    assert report.spend.model_calls >= len(written)
    kinds = {failure.code: failure.kind for failure in report.failures}
    assert kinds.get("simulated_user_failed", "unknown") == "unknown"
    # So small a model is no likeness of a customer, and the run has to see that for itself.
    assert codes(report) & {"simulation_unlike_production", "simulation_not_checked"}
    assert report.verdict_state == "inconclusive"
