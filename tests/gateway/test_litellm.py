"""Verdicts through a real gateway, on a real model's answers. Run with `nox -s gateway`."""

import json
import subprocess
from urllib.request import Request, urlopen

import pytest

from tests.live_model.test_smollm import CAPITALS, GOOD, HARMFUL, TODAY
from tests.project import codes
from tests.standins.server import Reply, StandIn
from whatifd.scoring.prompt import read_grade

pytestmark = [pytest.mark.external, pytest.mark.timeout(1800)]

AGENT = """
from openai import OpenAI

client = OpenAI()


def answer(message):
    chat = [{"role": "system", "content": %r}, {"role": "user", "content": message}]
    reply = client.chat.completions.create(model="geo-prod", messages=chat, max_tokens=32)
    return reply.choices[0].message.content
"""
SCORER = """
def score(case):
    return case.metadata["expected"] in case.replayed_output.text
"""


def capitals(count, model="geo-prod"):
    for country, capital in list(CAPITALS.items())[:count]:
        question = {"role": "user", "content": f"What is the capital of {country}?"}
        yield {
            "trace_id": country,
            "messages": [{"role": "system", "content": TODAY}, question],
            "expected": capital,
            "model": model,
            "model_parameters": {"max_tokens": 32},
        }


@pytest.fixture
def project(experiment, gateway):
    experiment.traces(capitals(20))
    experiment.write("scorer.py", SCORER)
    experiment.set(
        target={"concurrency": 2},
        scorer={"score_fn": "python:scorer:score"},
        models={"geo-prod": {"price": {"input": 1, "output": 2}}},
        budget={"max_usd": 1},
        timeouts={"replay_seconds": 600, "score_seconds": 600},
    )
    return experiment


def test_the_builtin_runner_through_an_alias(project, gateway, cli):
    project.set()
    assert f"Model: geo-prod at {gateway}/chat/completions" in cli("fork", "--dry-run").stdout
    good, harmful = (project.run(change={"system_prompt": prompt}) for prompt in (GOOD, HARMFUL))
    print(good, harmful, sep="\n")
    assert good.cohort_results[0].control_mean > 0.8
    assert (good.verdict_state, harmful.verdict_state) == ("ship", "dont_ship")


def test_an_unmodified_agent_through_an_alias(project):
    project.write("app.py", AGENT % TODAY)
    project.set(target={"runner": "python:app:answer"}, change=None)
    for command in ("init -b main", "add .", "-c user.name=t -c user.email=t@example.com commit -m Start"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    reports = []
    for prompt in (GOOD, HARMFUL):
        project.write("app.py", AGENT % prompt)
        reports.append(project.run())
    print(*reports, sep="\n")
    assert reports[0].cohort_results[0].control_mean > 0.8
    assert [report.verdict_state for report in reports] == ["ship", "dont_ship"]


def test_a_name_that_the_gateway_lacks_stops_the_run(project):
    project.traces(capitals(20, "geo-retired"))
    assert "model_not_found" in codes(project.run(budget=None))


class Tap(StandIn):
    """Passes requests on, and keeps the reply to each different one."""

    def __init__(self, upstream):
        super().__init__()
        self._upstream, self.choices = upstream, {}

    def handle(self, request):
        headers = {name: request.headers[name] for name in ("authorization", "content-type")}
        with urlopen(Request(self._upstream + request.path, request.body, headers), timeout=600) as reply:
            body = json.load(reply)
        self.choices[request.body] = body["choices"][0]
        return Reply(body)


def test_the_built_in_judge_meets_the_model(project, gateway):
    project.traces(capitals(4))
    judge = {"judge_provider": "openai", "judge_model_id": "azure/judge", "max_tokens": 120, "concurrency": 1}
    with Tap(gateway) as tap:
        report = project.run(
            change={"system_prompt": HARMFUL},
            scorer={"score_fn": None, **judge},
            models={"azure/judge": {"base_url": tap.url, "key_env": "OPENAI_API_KEY"}},
            budget=None,
        )
    texts = [choice["message"]["content"] for choice in tap.choices.values()]
    grades = [
        read_grade(c["message"]["content"]) for c in tap.choices.values() if c["finish_reason"] == "stop"
    ]
    read = [grade for grade in grades if grade]
    print(report, *map(repr, texts), sep="\n")
    print(
        f"Of the judge's {len(texts)} replies, {len(read)} held a grade and {len(texts) - len(grades)} "
        "were cut."
    )
    assert len(texts) >= 8
    assert 2 * report.cohort_results[0].scored <= len(read)  # No reply without a grade became a score.
