"""A failure is never read as an answer."""

import json

import pytest

from tests.slips.project import AGENT, DONT_SHIP, INCONCLUSIVE, SHIP
from tests.standins import openai
from tests.standins.anthropic import ended, error, grade, text

HARM = {"system_prompt": "HARM the customer."}
NO_BAD_WORD = {"metrics": [{"name": "clean", "check": {"not_contains": "BAD"}}]}
JUDGE = {"score_fn": None, "judge_provider": "openai-api", "judge_model_id": "standin/small-model"}
USAGE_LIMIT = "You have reached your specified API usage limits. You will regain access on 2027-02-01."


def failures(run):
    return {(failure["arm"], failure["code"]) for failure in run.report["failures"]}


def test_refused_and_cut_replies_are_errors_of_their_arm(project, anthropic):
    def agent(body):
        if "HARM" not in text(body["system"]):
            return "Good answer"
        if int(text(body["messages"][-1]["content"]).split()[-1]) % 2:
            return ended("", "max_tokens")
        return error(400, message="prompt is too long: 250000 tokens > 200000 maximum")

    anthropic.agent = agent
    assert project.fork(scorer=NO_BAD_WORD).code == SHIP
    run = project.fork(change=HARM)
    assert run.code == DONT_SHIP
    assert failures(run) == {("candidate", "context_too_long"), ("candidate", "reply_cut")}


def test_an_empty_answer_does_not_pass_a_check_of_what_must_not_be_said(project):
    project.use_code(AGENT.replace("return f", 'return "" if is_harmed else f'))
    assert project.fork(scorer=NO_BAD_WORD | {"score_fn": None}).code == SHIP
    run = project.fork(change=HARM)
    assert (run.code, failures(run)) == (DONT_SHIP, {("candidate", "empty_answer")})


def test_a_judges_thinking_is_never_graded(project):
    def judge(body):
        if "BAD" in json.dumps(body):
            return openai.completion(f"<think>At first sight {grade(1)}, but", "length")
        return f"Perhaps {grade(0)}? No.</think>{grade(1)}"

    project.use_code()
    with openai.OpenAI(judge) as api:
        run = project.fork(scorer=JUDGE, change=HARM, env=api.env)
        assert (run.code, failures(run)) == (INCONCLUSIVE, {("candidate", "judge_reply_cut")})
        assert "scorer.max_tokens" in run.output
        assert project.fork(change={"system_prompt": "Be kind."}, env=api.env).code == SHIP


def test_an_exhausted_quota_is_not_retried(project):
    project.use_code()
    with openai.OpenAI(lambda body: openai.error(429, "insufficient_quota")) as api:
        run = project.fork(scorer=JUDGE | {"concurrency": 2}, env=api.env)
    assert (run.code, list(run.findings)) == (INCONCLUSIVE, ["out_of_credit"])
    assert len(api.requests) <= 4


@pytest.mark.parametrize("spender", ["builtin", "runner"])
def test_a_usage_limit_stops_the_run_and_history_keeps_no_score(project, anthropic, spender):
    if spender == "runner":
        project.use_code(
            """
            import json, os, urllib.request

            def run(trace_input, config, tool_cache):
                body = {"model": "m", "messages": [{"role": "user", "content": trace_input.user_message}]}
                request = urllib.request.Request(
                    os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
                    json.dumps(body | {"system": config.system_prompt}).encode(),
                    {"x-api-key": os.environ["ANTHROPIC_API_KEY"]},
                )
                return json.load(urllib.request.urlopen(request))["content"][0]["text"]
            """
        )
    anthropic.agent = lambda body: error(400, message=USAGE_LIMIT)
    run = project.fork()
    assert (run.code, list(run.findings)) == (INCONCLUSIVE, ["out_of_credit"])
    (record,) = (json.loads(path.read_text()) for path in (project.folder / ".whatifd/runs").rglob("*.json"))
    assert (record["score"], record["complete"]) == (None, False)
    anthropic.agent = lambda body: "Good answer"
    assert project.fork("--resume").code == SHIP
