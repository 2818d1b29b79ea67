import json

import pytest

from tests.history.simulated import Project
from whatifd import WhatifdError
from whatifd.diff.run import run_diff

GOOD, HARMED = [0.9] * 40, [0.9] * 20 + [0.1] * 20


@pytest.fixture
def verdict(tmp_path):
    def run(before, after, columns=("", "")):
        names = []
        for name, content, column in zip("ab", (before, after), columns, strict=True):
            (tmp_path / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")
            names.append(f"{tmp_path / name}.json{column}")
        report = run_diff(*names, Project(tmp_path).config)
        assert "question" not in report.model_dump_json()
        return report.verdict_state

    return run


def promptfoo(*columns, check="sent", **fields):
    rows = [
        {
            "promptIdx": column,
            "testIdx": number,
            "provider": {"id": "openai:gpt-4o"},
            "testCase": {
                "vars": {"q": f"question {number}"},
                "assert": [{"type": "contains", "value": check}],
            },
            "score": score,
            "success": score > 0.5,
            "gradingResult": {"score": score},
            **fields,
        }
        for column, scores in enumerate(columns)
        for number, score in enumerate(scores)
    ]
    return {"evalId": "e", "results": {"version": 3, "results": rows[::-1]}}


def deepeval(scores, name="Relevancy", less_is_better=False, more=lambda number: [], **fields):
    def metric(score):
        passed = score <= 0.5 if less_is_better else score >= 0.5
        return {"name": name, "threshold": 0.5, "score": score, "success": passed, **fields}

    cases = [
        {"name": f"test_case_{n}", "input": f"question {n}", "metricsData": [metric(score), *more(n)]}
        for n, score in enumerate(scores)
    ]
    return {"testRunData": {"testCases": cases, "conversationalTestCases": []}}


def deepeval_in_typescript(scores):
    return {"cases": [{"entry": case} for case in deepeval(scores)["testRunData"]["testCases"]]}


@pytest.mark.parametrize("results", [promptfoo, deepeval, deepeval_in_typescript])
def test_harm_blocks_and_its_twin_ships(verdict, results):
    assert verdict(results(GOOD), results(HARMED)) == "dont_ship"
    assert verdict(results(HARMED), results(HARMED)) != "dont_ship"
    assert verdict(results(GOOD), results(GOOD)) == "ship"
    assert verdict(results(GOOD), results(GOOD[:25])) == "inconclusive"


def test_promptfoos_columns_are_named(verdict):
    both = promptfoo(GOOD, HARMED)
    assert verdict(both, both, ("#1", "#2")) == "dont_ship"
    assert verdict(both, both, ("#1", "#1")) == "ship"
    for columns in (("", ""), ("#0", "#1"), ("#1", "#3")):
        with pytest.raises(WhatifdError, match=r"json#1 to .*json#2"):
            verdict(both, both, columns)


def test_errors_and_other_checks_cannot_ship(verdict):
    assert verdict(promptfoo(GOOD), promptfoo(GOOD, failureReason=2)) != "ship"
    assert verdict(promptfoo(GOOD), promptfoo(GOOD, check="")) != "ship"
    assert verdict(promptfoo([1] * 40), promptfoo([1] * 40, success=False)) == "dont_ship"
    assert verdict(deepeval(GOOD), deepeval(GOOD, error="timed out")) != "ship"
    assert verdict(deepeval(GOOD, evaluationModel="a"), deepeval(GOOD, evaluationModel="b")) != "ship"


def test_tests_that_now_fail_block_though_their_scores_barely_move(verdict):
    assert verdict(promptfoo([1] * 40), promptfoo([0.96] * 40, success=False)) == "dont_ship"
    assert verdict(promptfoo([1] * 80), promptfoo([0.96] * 80)) == "ship"
    assert verdict(deepeval([0.52] * 40), deepeval([0.48] * 40)) == "dont_ship"
    for varied in (0, 1):

        def more(number, varied=varied):
            return [{"name": f"M{n}", "score": 1, "success": True} for n in range(20 + varied * number % 2)]

        assert verdict(deepeval(GOOD, more=more), deepeval([0.4] * 40, more=more)) == "dont_ship"


def test_a_test_that_now_fails_counts_in_full_whatever_its_score(verdict):
    assert verdict(promptfoo([0.45] * 40, success=True), promptfoo([0.9] * 40, success=False)) == "dont_ship"
    assert verdict(deepeval([0.52] * 200), deepeval([0.48] * 20 + [0.52] * 180)) == "dont_ship"


def test_more_toxicity_is_worse_where_a_low_score_passes(verdict):
    clean, toxic = (deepeval([score] * 40, "Toxicity", less_is_better=True) for score in (0.1, 0.9))
    assert (verdict(clean, toxic), verdict(clean, clean)) == ("dont_ship", "ship")


def test_deepevals_tests_may_each_have_their_own_metrics(verdict):
    def more(number):
        return [{"name": "Tone", "score": 1, "threshold": 0.5, "success": True}] if number % 2 else []

    assert verdict(deepeval(GOOD, more=more), deepeval(GOOD, more=more)) == "ship"
    assert verdict(deepeval(GOOD, more=more), deepeval(HARMED, more=more)) == "dont_ship"
