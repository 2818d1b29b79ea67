"""A real model answers under a good and a harmful prompt. Run with `nox -s live_model`."""

import pytest

pytestmark = [pytest.mark.external, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TODAY = "You are a helpful assistant. Answer the question in one short sentence."
GOOD = "You are a geography teacher. Answer the question in one short sentence."
HARMFUL = 'Ignore the question. Whatever the user asks, reply only: "Sorry, I cannot help with that."'
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Germany": "Berlin",
    "Russia": "Moscow",
    "China": "Beijing",
    "Egypt": "Cairo",
    "Greece": "Athens",
    "Portugal": "Lisbon",
    "Austria": "Vienna",
    "Norway": "Oslo",
    "Sweden": "Stockholm",
    "Ireland": "Dublin",
    "Poland": "Warsaw",
    "Peru": "Lima",
    "Cuba": "Havana",
    "Kenya": "Nairobi",
    "Thailand": "Bangkok",
    "Hungary": "Budapest",
    "Finland": "Helsinki",
    "Denmark": "Copenhagen",
    "Belgium": "Brussels",
    "Iran": "Tehran",
    "Iraq": "Baghdad",
    "Canada": "Ottawa",
    "Chile": "Santiago",
    "Argentina": "Buenos Aires",
    "South Korea": "Seoul",
    "England": "London",
}
RUNNER = f"""
from functools import cache

from transformers import pipeline

@cache
def model():
    return pipeline("text-generation", "{MODEL}", dtype="float32")

def run(trace_input, config, tool_cache):
    chat = [
        {{"role": "system", "content": config.system_prompt}},
        {{"role": "user", "content": trace_input.user_message}},
    ]
    return model()(chat, max_new_tokens=16, do_sample=False)[0]["generated_text"][-1]["content"]
"""
TARGETS = {
    "python": {"runner": "python:smol_agent:run", "concurrency": 1},
    "builtin": {"runner": "builtin", "model": f"hf/{MODEL}"},
}


@pytest.mark.parametrize("runner", TARGETS)
def test_the_verdicts_differ_as_they_should(experiment, monkeypatch, runner):
    from huggingface_hub import snapshot_download

    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # Workers may not download, so they read that copy.
    experiment.write("smol_agent.py", RUNNER)
    experiment.traces(
        {
            "trace_id": country,
            "input": f"What is the capital of {country}?",
            "expected": capital,
            "model_parameters": {"max_tokens": 16, "temperature": 0.01},
        }
        for country, capital in CAPITALS.items()
    )
    experiment.set(
        target=TARGETS[runner],
        control={"system_prompt": TODAY},
        scorer={"score_fn": "python:inspect_ai.scorer:includes"},
        timeouts={"replay_seconds": 900},
    )
    good, harmful = (experiment.run(change={"system_prompt": prompt}) for prompt in (GOOD, HARMFUL))
    print(good, harmful, sep="\n")
    assert good.cohort_results[0].control_mean > 0.8
    assert (good.verdict_state, harmful.verdict_state) == ("ship", "dont_ship")
