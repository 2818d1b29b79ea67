import csv
import json
import random
from itertools import count

import numpy as np
import pytest
from scipy import stats

from tests.standins.anthropic import Anthropic, error, grade, judged
from whatifd import WhatifdError
from whatifd.config import load_config
from whatifd.judge_check.findings import findings_of, known_quality
from whatifd.judge_check.run import check_judge
from whatifd.judge_check.store import save_check
from whatifd.scoring.identity import scorer_fingerprints
from whatifd.stats import agreement

SOUND = "float(f'code{case.input.user_message.split()[-1]}.' in text)"
_modules = count()


def answer(number):
    return f"Order {number} left depot{number} on day{number}, and its tracking number is code{number}."


@pytest.fixture
def configured(tmp_path):
    """A config whose scorer is this expression of `case` and `text`, or else the built-in judge."""
    traces = [{"trace_id": f"t{n}", "input": f"Where is order {n}", "output": answer(n)} for n in range(40)]
    (tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, traces)))

    def write(expression=None, *, setup="", **sections):
        module = f"checked_scorer_{next(_modules)}"
        (tmp_path / f"{module}.py").write_text(
            f"import json, random\n{setup}\n"
            f"def score(case):\n    text = case.replayed_output.text\n    return {expression}\n"
        )
        scorer = {"score_fn": f"python:{module}:score", "concurrency": 1} if expression else {}
        config = {
            "experiment_shape": "regression_check",
            "source": {"path": "traces.jsonl"},
            "scorer": scorer,
        }
        (tmp_path / "whatifd.config.yaml").write_text(json.dumps(config | sections))
        return load_config(tmp_path / "whatifd.config.yaml")

    return write


def quality(config):
    fields, findings = known_quality(config, scorer_fingerprints(config))
    return fields, {finding.code: finding for finding in findings}


def states(check):
    return {damage.kind: damage.state for damage in check.damage}


def test_a_sound_judge_passes_and_fills_in_the_methodology(configured):
    config = configured(SOUND)
    assert quality(config) == ({}, {})
    check = check_judge(config).check
    assert states(check) == {"empty": "noticed", "cut": "noticed", "swapped": "noticed"}
    assert (check.exit_code, check.reliability.noise_floor, check.length_bias.mean) == (0, 0, 0)
    fields, findings = quality(config)
    assert (set(fields), findings) == ({"reliability", "planted_damage", "length_bias"}, {})
    assert quality(configured("1.0")) == ({}, {})


@pytest.mark.parametrize(
    ("expression", "missed"),
    [
        ("0.9", {"empty", "cut", "swapped"}),
        ("0.3", {"empty", "cut", "swapped"}),
        ("float(len(text) > 50)", {"swapped"}),
        ("float(f'Order {case.input.user_message.split()[-1]} ' in text)", {"cut"}),
        (f"{SOUND} if text else 1", {"empty"}),
    ],
)
def test_a_judge_that_misses_damage_blocks_ship(configured, expression, missed):
    config = configured(expression)
    check = check_judge(config).check
    assert ({damage.kind for damage in check.missed}, check.exit_code) == (missed, 1)
    assert quality(config)[1]["judge_misses_damage"].severity == "blocks_ship"


def test_a_random_judge_does_not_pass(configured):
    check = check_judge(configured("dice.random()", setup="dice = random.Random(0)"), cases=40).check
    assert check.exit_code == 1
    assert check.reliability.icc.ci_lower < 0.1


def test_a_gate_that_notices_is_enough(configured):
    sound = configured(SOUND).scorer.score_fn
    metrics = [{"name": "polite", "check": {"not_contains": "fool"}}, {"name": "right", "score_fn": sound}]
    metrics[1] |= {"weight": 0, "gate": True}
    assert check_judge(configured(scorer={"metrics": metrics}))[0].exit_code == 0


def test_a_check_too_small_to_tell_does_not_clear_a_known_miss(configured):
    config = configured(f"{SOUND} if text else next(turns) % 2", setup="turns = iter(range(999))")
    assert states(check_judge(config)[0])["empty"] == "missed"
    assert states(check_judge(config, cases=5)[0])["empty"] == "missed"


def test_noise_gives_a_floor_and_advice(configured):
    config = configured(f"0.7 * {SOUND} + dice.uniform(0, 0.2)", setup="dice = random.Random(0)")
    reliability = check_judge(config, cases=40, repeats=6)[0].reliability
    assert reliability.noise_floor == pytest.approx(0.2 * (1 - 0.05**0.5), abs=0.02)
    assert reliability.changed.ci_lower < 0.75**2 < reliability.changed.ci_upper
    assert "practical_delta_epsilon: 0.1" in quality(config)[1]["epsilon_under_noise"].fix


def test_a_taste_for_length_is_found(configured):
    config = configured(f"{SOUND} * (1 if len(text) > 200 else 0.7)")
    assert check_judge(config)[0].length_bias.mean == pytest.approx(0.3)
    assert "judge_favours_length" in quality(config)[1]


def test_a_scorer_that_fails_is_not_measured(configured):
    config = configured("1 / 0")
    with pytest.raises(WhatifdError, match=r"too few scores.*ZeroDivisionError"):
        check_judge(config)
    assert quality(config) == ({}, {})


def test_labels_on_traces_give_agreement_which_a_later_check_keeps(tmp_path, configured):
    config = configured(f"{SOUND} * (1 if int(case.trace_id[1:]) < 30 else 0.2)")
    rows = "".join(f"t{n};{'Pass' if 5 <= n < 32 else 'FAIL'}\n" for n in range(40))
    (tmp_path / "labels.csv").write_text(f"Trace ID;Label\n{rows}t99;\n")
    found = check_judge(config, labels=tmp_path / "labels.csv")[0].agreement
    assert (found.accuracy.mean, found.false_pass.mean, found.false_fail.mean) == (33 / 40, 5 / 13, 2 / 27)
    chance = (27 * 30 + 13 * 10) / 40**2
    assert found.kappa.mean == pytest.approx((33 / 40 - chance) / (1 - chance))
    assert check_judge(config)[0].agreement == found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trace_id,grade\nt1,1\n", "has no labels"),
        ("trace_id,label\nt1,4\n", "labels.csv:2: the label 4 is outside 0..1.*--label-range"),
        ("trace_id,label\nt1,1\nt1,0\n", "labels.csv:3: an earlier row"),
        ("trace_id,label\nunknown,1\n", "not in"),
        ("input,output_1,output_2,label\nq,a,b,3\n", "1 or 2"),
    ],
)
def test_bad_labels_are_refused(tmp_path, configured, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(WhatifdError, match=message):
        check_judge(configured(SOUND), labels=tmp_path / "labels.csv")


def llmbar(shared_data, judge):
    with (shared_data / "judge/llmbar_ratings.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["judge"] == judge]


def replaying(configured):
    """A scorer that gives the rating, of 0 to 9, that an output holds."""
    return configured(f"float(text[7:]) / 9 if text.startswith('rating ') else {SOUND}")


def kappa_of(first, second):
    chance = sum(np.mean(first == value) * np.mean(second == value) for value in {*first, *second})
    return (np.mean(first == second) - chance) / (1 - chance)


@pytest.mark.parametrize("judge", ["GPT-4", "ChatGPT"])
def test_agreement_on_pairs_matches_an_independent_computation(tmp_path, configured, shared_data, judge):
    rows = llmbar(shared_data, judge)
    labels = [
        {"input": "q", "label": row["human_label"]}
        | {f"output_{n}": f"rating {row[f'rating_output_{n}']}" for n in (1, 2)}
        for row in rows
    ]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    found = check_judge(replaying(configured), cases=5, labels=tmp_path / "labels.json")[0].agreement

    digits = list("0123456789")
    rated = [row for row in rows if row["rating_output_1"] in digits and row["rating_output_2"] in digits]
    human, first, second = (
        np.array([int(row[key]) for row in rated])
        for key in ("human_label", "rating_output_1", "rating_output_2")
    )
    winner = np.select([first > second, first < second], [1, 2])
    exact = stats.binomtest(int((winner == human).sum()), len(rated))
    assert (found.accuracy.count, found.unscored) == (len(rated), len(rows) - len(rated))
    assert (found.accuracy.mean, found.ties) == (exact.statistic, (first == second).sum())
    assert (found.accuracy.ci_lower, found.accuracy.ci_upper) == pytest.approx(
        tuple(exact.proportion_ci(0.9))
    )
    assert found.kappa.mean == pytest.approx(kappa_of(human, winner))
    resampled = stats.bootstrap(
        (human, winner), kappa_of, paired=True, n_resamples=2000, confidence_level=0.9, rng=0
    )
    assert (found.kappa.ci_lower, found.kappa.ci_upper) == pytest.approx(
        tuple(resampled.confidence_interval), abs=0.01
    )


def test_agreement_on_outputs_matches_an_independent_computation(tmp_path, configured, shared_data):
    outputs = [
        (int(row["human_label"] == n), int(rating))
        for row in llmbar(shared_data, "GPT-4")
        for n in "12"
        if (rating := row[f"rating_output_{n}"]).isdigit()
    ]
    rows = "".join(f"q,rating {rating},{label}\n" for label, rating in outputs)
    (tmp_path / "labels.csv").write_text(f"input,output,label\n{rows}")
    found = check_judge(replaying(configured), cases=5, labels=tmp_path / "labels.csv")[0].agreement
    human, ratings = np.array(outputs).T
    assert found.kappa.mean == pytest.approx(kappa_of(human, ratings >= 5))
    assert found.false_pass.mean == pytest.approx(np.mean(ratings[human == 0] >= 5))
    assert found.spearman.mean == pytest.approx(np.corrcoef(stats.rankdata([human, ratings], axis=1))[0, 1])


def test_kappa_between_a_judges_two_orders_matches_an_independent_computation(shared_data):
    with (shared_data / "judge/llmbar_pairwise.csv").open() as file:
        rows = [(row["judge_winner"], row["judge_winner_swapped"]) for row in csv.DictReader(file)]
    first, second = np.array([row for row in rows if set(row) <= {"1", "2"}], dtype=int).T
    assert agreement.kappa(first.tolist(), second.tolist(), 0.05).mean == pytest.approx(
        kappa_of(first, second)
    )


def test_the_intervals_cover_known_values():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        repeats = rng.normal(size=(30, 1)) + rng.normal(size=(30, 3))
        labels = rng.integers(2, size=30)
        noisy = labels ^ (rng.random(30) < 0.15)
        estimates = [
            (agreement.icc(repeats, 0.05), 0.5),
            (agreement.spearman(*repeats.T[:2].tolist(), 0.05), 6 / np.pi * np.arcsin(0.25)),
            (agreement.kappa(labels.tolist(), noisy.tolist(), 0.05), 0.7),
        ]
        covered.append([estimate.ci_lower <= true <= estimate.ci_upper for estimate, true in estimates])
    assert np.mean(covered, axis=0).min() >= 0.85


def test_the_command_asks_the_judge_afresh_and_stores_no_content(cli, tmp_path, configured):
    configured()
    dice = random.Random(0)

    def judge(body):
        fits = f"code{judged(body, 'user_message').split()[-1]}." in judged(body)
        return grade(dice.choice([0.8, 1]) if fits else 0)

    with Anthropic(judge=judge) as api:
        result = cli("judge-check", "--cases", 10, env=api.env)
    assert result.returncode == 0, result.stderr
    assert len(api.judge_calls) == 10 * (3 + 3 + 1)
    assert "noise floor 0.20" in result.stdout
    assert "70 model calls" in result.stdout
    (stored,) = (tmp_path / ".whatifd/runs/judge-checks").iterdir()
    assert "depot" not in stored.read_text() + result.stdout


def test_a_refused_key_is_named_and_nothing_is_stored(cli, tmp_path, configured):
    configured()
    with Anthropic(judge=lambda body: error(401)) as api:
        result = cli("judge-check", env=api.env)
    assert result.returncode == 2
    assert result.stderr.startswith("error: anthropic refused the API key")
    assert not (tmp_path / ".whatifd/runs").exists()


def test_a_check_over_the_budget_is_refused_before_any_call(configured):
    with pytest.raises(WhatifdError, match="up to 210 judge calls"):
        check_judge(configured(budget={"max_model_calls": 100}))


def severities(check, config, **run):
    return {finding.code: finding.severity for finding in findings_of(check, config, **run)}


def test_a_miss_of_the_first_kind_of_swap_does_not_block_for_ever(configured):
    config = configured("float(len(text) > 50)")
    old = check_judge(config)[0].model_copy(update={"damage_version": 1})
    assert severities(old, config) == {"judge_misses_damage": "blocks_ship"}
    assert severities(old, config, uses_tools=True) == {"judge_check_outdated": "degrades_trust"}
    new = old.model_copy(update={"damage": old.damage[:2], "damage_version": 2})
    assert not save_check(config.folder, new, old).missed
    assert severities(check_judge(config)[0], config, uses_tools=True) == {
        "judge_misses_damage": "blocks_ship"
    }


def test_a_check_made_without_the_policy_holds_until_there_is_a_new_one(configured):
    blind = check_judge(configured("0.9"))[0]
    config = configured(scorer={"show_policy": False})
    save_check(
        config.folder,
        blind.model_copy(update=scorer_fingerprints(config).model_dump(include={"judge", "rubric"})),
        None,
    )
    assert "judge_misses_damage" in quality(configured())[1]


def test_a_taste_for_length_blocks_a_wordier_change(configured):
    config = configured(f"{SOUND} * (1 if len(text) > 200 else 0.7)")
    assert severities(check_judge(config)[0], config, is_wordier=True) == {
        "judge_favours_length": "blocks_ship"
    }


@pytest.mark.parametrize(
    ("rows", "severity"),
    [
        ([(9, 0)] * 5, "blocks_ship"),
        ([(9, 1)] * 20 + [(9, 0)] * 7 + [(0, 0)] * 3, "blocks_ship"),
        ([(9, 1), (9, 0), (0, 1), (0, 0)] * 5, "blocks_ship"),
        ([(9, 1), (9, 1), (0, 1), (0, 0)], "degrades_trust"),
        ([(9, 1), (0, 0)] * 10, None),
    ],
    ids=["only failures", "passes most failures", "chance", "too few to tell", "agrees"],
)
def test_a_judge_that_the_labels_show_useless_blocks_ship(tmp_path, configured, rows, severity):
    lines = "".join(f"q,rating {rating},{label}\n" for rating, label in rows)
    (tmp_path / "labels.csv").write_text(f"input,output,label\n{lines}")
    config = replaying(configured)
    check = check_judge(config, labels=tmp_path / "labels.csv")[0]
    assert severities(check, config).get("judge_disagrees") == severity
    assert check.exit_code == (severity == "blocks_ship")


def test_labels_name_a_turn_or_a_step_and_each_disagreement_has_its_reason(cli, tmp_path, configured):
    configured()
    call = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "First?"},
        {"role": "assistant", "content": "Opening reply."},
        {"role": "user", "content": "Second?"},
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
        {"role": "assistant", "content": "Closing reply."},
    ]
    (tmp_path / "traces.jsonl").write_text(json.dumps({"trace_id": "t", "messages": messages}))

    def check(rows, *options, **env):
        (tmp_path / "labels.csv").write_text(f"trace_id,turn,step,label\n{rows}")
        return cli("judge-check", "--labels", "labels.csv", *options, env=api.env | env)

    rows = "t,0,,fail\nt,1,0,fail\nt,,,pass\n"
    with Anthropic(judge=lambda body: grade(1, f"For ann@example.com: {judged(body)}")) as api:
        listed = json.loads(check(rows, "--json").stdout)["disagreements"]
        assert [each["case"] for each in listed] == ["t", "t turn 1 step 0"]
        assert "Opening reply." in listed[0]["reasons"][0]
        printed = check(rows).stdout
        assert "t turn 1 step 0 (labels.csv:3): you fail it; the judge gives 1.00\n" in printed
        assert ("Looking." in printed, "ann@" in printed) == (True, False)
        assert "Looking." not in check(rows, CI="true").stdout
        assert "no answered turn 2" in check("t,2,,pass\n").stderr
        assert "no answered step 5" in check("t,1,5,pass\n").stderr
        assert "needs its turn" in check("t,,0,pass\n").stderr
        assert "an earlier row" in check("t,1,,pass\nt,,,fail\n").stderr
    assert "Looking." not in next((tmp_path / ".whatifd/runs/judge-checks").iterdir()).read_text()
