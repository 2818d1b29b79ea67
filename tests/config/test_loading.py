import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from whatifd import ConfigError
from whatifd.config import load_config
from whatifd.config.load import config_keys
from whatifd.config.schema import config_schema

SOURCE = "source: {adapter: langfuse}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, **options):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config("c.yaml", **options)

    return read


def problems(load, text, **options):
    with pytest.raises(ConfigError) as caught:
        load(text, **options)
    return str(caught.value).splitlines()


def test_every_error_comes_at_once_with_file_line_key_and_fix(load):
    text = """\
experiment_shape: regression_check
source:
  adapter: langfuze
target:
  runner: my_agent.run
  concurency: 4
selection:
  failure_cohort: {limit: 5}
  baseline_cohort:
    filter: score-abov:0.8
change:
  system_prompt_file: absent.md
decision:
  confidence: 0.9
  confidence: 95
seed: 3
"""
    expected = [
        ("c.yaml:3: source.adapter:", "Did you mean langfuse?"),
        ("c.yaml:5: target.runner:", "python:module:function"),
        ("c.yaml:6: target.concurency:", "Did you mean concurrency?"),
        ("c.yaml:8: selection.failure_cohort:", "experiment_shape: failure_rescue"),
        ("c.yaml:10: selection.baseline_cohort.filter:", "score-above"),
        ("c.yaml:12: change.system_prompt_file:", "no file 'absent.md'"),
        ("c.yaml:15: decision.confidence:", "also set on line 14"),
        ("c.yaml:15: decision.confidence:", "less than or equal to 0.999, not 95"),
        ("c.yaml:16: seed:", "Did you mean selection.seed?"),
    ]
    for line, (place, fix) in zip(problems(load, text), expected, strict=True):
        assert line.startswith(place)
        assert fix in line


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("target: {runner: 'python:a:b', fork: step}", "only the builtin runner"),
        ("target: {tools: {t: {on_miss: live}}}", "no live tools"),
        ("target: {watch: src}", "runs none of your code"),
        ("control: {mode: recorded, model: m}", "replays no control"),
        ("change: {system_prompt: a, prompt_edits: [{find: a, replace: b}]}", "Keep one"),
        ("scorer: {rubric_id: mine}", "Add rubric_text"),
        ("scorer: {rubric_text: a, metrics: [{name: m}]}", "no effect beside metrics"),
        (
            "scorer: {metrics: [{name: m, wieght: 2}]}",
            "scorer.metrics[0].wieght: unknown key. Did you mean weight?",
        ),
        ("trust_floor: {min_usable_units: 2}", "only be made stricter"),
        ("execution: {address: auto}", "engine: ray"),
        ("reporting: {profile: forensic}", "forensic_acknowledgment"),
        ("budget:\n  max_usd: 2,5", "decimal point"),
        ("target: builtin", "indented lines"),
        ("target:\n\trunner: builtin", "not tabs"),
        ("```", "Remove the ```"),
        ("name:\N{NO-BREAK SPACE}a\nseed: 1", "non-breaking space"),
        ("name: &a [*a]", "contains itself"),
        ("name: " + "[" * 200 + "]" * 200, "levels deep"),
    ],
)
def test_a_key_that_cannot_work_is_refused(load, text, complaint):
    assert complaint in "\n".join(problems(load, SOURCE + text))


def test_aliases_that_expand_without_measure_are_refused(load):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert "aliases expanded" in problems(load, "\n".join(["k0: &k0 [1]", *levels]))[0]


def test_a_config_as_windows_saves_it_is_the_same(load):
    text = (
        SOURCE
        + "change:\n  system_prompt: |\n    Grüß Gott.\n    Be brief.\n"
        + "scorer:\n  cache_mode: off\ndecision:\n"
    )
    clean = load(text)
    assert (clean.change.system_prompt, clean.scorer.cache_mode) == ("Grüß Gott.\nBe brief.\n", "off")
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    assert "Save it as UTF-8" in problems(load, text.encode("utf-16"))[0]


def test_settings_are_laid_over_the_file(load):
    settings = ["selection.seed=4", "change.system_prompt=Rule #1: be kind", "budget={max_usd: 1e-1}"]
    config = load(SOURCE, settings=settings)
    assert (config.selection.seed, config.change.system_prompt, config.budget.max_usd) == (
        4,
        "Rule #1: be kind",
        0.1,
    )
    assert problems(load, SOURCE, settings=["selection.sed=4"]) == [
        "--set: selection.sed: unknown key. Did you mean seed?"
    ]


def test_paths_resolve_from_the_configs_folder_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.yaml").write_text(SOURCE + "change: {system_prompt_file: p.md}")
    (tmp_path / "p.md").write_text("outer")
    assert load_config("sub/c.yaml").change.system_prompt_file.read_text() == "outer"
    (tmp_path / "sub/p.md").write_text("inner")
    assert load_config("sub/c.yaml").change.system_prompt_file.read_text() == "inner"


def test_the_schema_accepts_our_configs_and_refuses_a_typo():
    from jsonschema import Draft202012Validator

    from tests.conftest import ROOT

    validator = Draft202012Validator(config_schema())
    configs = [yaml.safe_load(path.read_text(encoding="utf-8")) for path in ROOT.glob("configs/*.yaml")]
    assert [validator.is_valid(config) for config in configs] == [True] * len(configs)
    assert not validator.is_valid(configs[0] | {"sorce": {}})


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(list(config_keys())), VALUES), max_size=3), st.text(max_size=20))
def test_no_input_gives_anything_but_a_config_error(pairs, typed):
    base = {"source": {"adapter": "langfuse"}}
    for setting in [*(f"{'.'.join(key)}={json.dumps(value)}" for key, value in pairs), f"name={typed}"]:
        with suppress(ConfigError):
            assert load_config(base, settings=[setting]).cohorts


def test_json_with_an_escaped_emoji_is_a_config(load):
    text = json.dumps(
        {"source": {"adapter": "langfuse"}, "change": {"system_prompt": "Smile \N{GRINNING FACE}"}}
    )
    assert load(text).change.system_prompt == "Smile \N{GRINNING FACE}"
