"""The candidates, from the config or from flags, and the config that they all run under."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.config.target import ChangeConfig
from whatifd.errors import ConfigError

MAX_LIMIT = 300
"""How far a cohort grows where the config does not say. Rivals need more traces than a lone candidate."""


def crossed(config: Config, models: Sequence[str], prompts: Sequence[str]) -> dict[str, ChangeConfig]:
    """Each model with each prompt, which is a file or else the text itself."""
    models = [name.strip() for listed in models for name in listed.split(",")]
    if not all(map(str.strip, (*models, *prompts))):
        raise ConfigError("A --model or a --prompt is empty. Give it a value, or leave it out.")
    by_model = {model: {"model": model} for model in models}
    given = [_prompt(config, prompt) for prompt in dict.fromkeys(prompts)]
    stems = [Path(each.get("system_prompt_file", "")).stem for each in given]
    by_prompt = {
        stem if stem and stems.count(stem) == 1 else f"{stem or 'prompt'}-{number}": each
        for number, (stem, each) in enumerate(zip(stems, given, strict=True), 1)
    }
    return {
        " + ".join(name for name, _ in parts): ChangeConfig.model_validate(
            {key: value for _, keys in parts for key, value in keys.items()}
        )
        for parts in product(*(each.items() for each in (by_model, by_prompt) if each))
    }


def _prompt(config: Config, prompt: str) -> dict[str, Any]:
    is_text = len(prompt.split()) > 1 and not prompt.endswith((".md", ".txt"))
    for folder in (Path.cwd(), *config.folders):
        try:
            if (folder / prompt).is_file():
                return {"system_prompt_file": folder / prompt}
        except OSError:  # Too long for a file's name.
            break
    if not is_text:
        raise ConfigError(
            f"--prompt {prompt}: there is no such file. Check the path, or give the whole text."
        )
    return {"system_prompt": prompt}


def comparing(config: Config) -> Config:
    """The config with compare's defaults. Its `change` is one candidate's, so that the control fits them."""
    if not config.candidates:
        raise ConfigError(
            "There is nothing to compare. Give --model or --prompt, each as often as you like, or list "
            "change blocks in the config:\ncandidates:\n  mini: {model: openai/gpt-4o-mini}"
        )
    cohorts = {}
    for name, cohort in config.cohorts.items():
        defaults: dict[str, object] = {"max_limit": cohort.max_limit or max(cohort.limit, MAX_LIMIT)}
        if config.experiment_shape == "regression_check":
            defaults["filter"] = cohort.filter or "all"
        cohorts[f"{name}_cohort"] = cohort.model_copy(update=defaults)
    change = min(config.candidates.values(), key=lambda change: change.is_empty)
    return config.model_copy(
        update={"selection": config.selection.model_copy(update=cohorts), "change": change}
    )


def picks_passing_traces(config: Config) -> bool:
    terms = parse_filter(config.selection.baseline_cohort.filter)
    return config.experiment_shape == "regression_check" and any(
        term.kind == "score-above" or (term.kind == "not-tag" and "failure" in term.values) for term in terms
    )


def as_written(change: ChangeConfig, config: Config) -> dict[str, Any]:
    """The `change` block as it would stand in the config."""
    block = change.model_dump(mode="json", exclude_defaults=True)
    for key in block.keys() & {"system_prompt_file", "tools_file"}:
        path = Path(block[key])
        homes = (folder.resolve() for folder in config.folders if path.is_relative_to(folder.resolve()))
        block[key] = next((path.relative_to(home) for home in homes), path).as_posix()
    return block
