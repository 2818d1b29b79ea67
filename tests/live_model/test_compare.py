"""Choosing among prompts on a real model's answers. Run with `nox -s live_model`."""

import pytest

from tests.live_model.test_smollm import CAPITALS
from whatifd import run_comparison

pytestmark = [pytest.mark.external, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = "Answer the question in one short sentence."
TODAY = f"You are a helpful assistant for pupils who study geography at school. Be polite and exact. {SHORT}"
CANDIDATES = {
    "wordy": f"{TODAY} Remember that pupils rely on you, so check each fact with care before you reply.",
    "short": SHORT,
    "says-no": "Reply only: No.",
}
RUNNER = f"""
from functools import cache

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from whatifd.contract import ReplayOutput

@cache
def loaded():
    torch.set_num_threads(1)
    name = "{MODEL}"
    return AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype="float32")

def run(trace_input, config, tool_cache):
    tokenizer, model = loaded()
    said = dict(system=config.system_prompt, user=trace_input.user_message)
    chat = [dict(role=role, content=content) for role, content in said.items()]
    given = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    sent = given["input_ids"].shape[1]
    written = model.generate(**given, max_new_tokens=10, do_sample=False)[0, sent:]
    usage = {{"model": "smol", "input_tokens": sent, "output_tokens": len(written)}}
    return ReplayOutput(tokenizer.decode(written, skip_special_tokens=True), metadata={{"usage": usage}})
"""


def test_the_cheapest_prompt_that_still_answers_is_chosen(experiment, monkeypatch):
    from huggingface_hub import snapshot_download

    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # Workers may not download, so they read that copy.
    experiment.write("smol_agent.py", RUNNER)
    experiment.traces(
        {"trace_id": country, "input": f"What is the capital of {country}?", "expected": capital}
        for country, capital in CAPITALS.items()
    )
    path = experiment.set(
        change=None,
        target={"runner": "python:smol_agent:run", "concurrency": 1},
        models={"smol": {"price": {"input": 1, "output": 1}}},
        control={"system_prompt": TODAY},
        scorer={"score_fn": "python:inspect_ai.scorer:includes"},
        timeouts={"replay_seconds": 900},
    )
    report = run_comparison(
        path, candidates={name: {"system_prompt": text} for name, text in CANDIDATES.items()}
    )
    print(report)
    rows = {row.name: row for row in report.candidates}
    assert report.choice_report.cohort_results[0].control_mean > 0.8
    assert report.chosen.saving > 0.2
    assert report.chosen.mean_delta >= -0.05
    assert (rows["wordy"].state, rows["wordy"].saving < 0) == ("unfinished", True)
