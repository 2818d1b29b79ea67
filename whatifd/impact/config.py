"""The config of `whatifd impact` and `whatifd manifest`, with their command lines laid over it."""

import json
import os
from pathlib import Path

from whatifd.base.home import CONFIG_NAME
from whatifd.config import Config, load_config
from whatifd.errors import ConfigError


def impact_config(
    config_path: Path | None = None,
    *,
    traces: tuple[str, ...] = (),
    candidate: str | None = None,
    baseline: str | None = None,
    filter_text: str | None = None,
    name: str | None = None,
    score_name: str | None = None,
) -> Config:
    """With `traces` and `candidate`, no config file is read unless it is named."""
    is_elsewhere = config_path is not None and config_path.resolve().parent != Path.cwd()

    def typed(path: str | None) -> str | None:
        # A config's paths start at its folder, but those that the user types start here.
        return str(Path(path).absolute()) if path and is_elsewhere and os.path.lexists(path) else path

    values = {
        "impact.manifest": typed(candidate),
        "impact.baseline": typed(baseline),
        "impact.filter": filter_text,
        "name": name,
        "selection.score_name": score_name,
        "source.adapter": "file" if traces else None,
        "source.path": [typed(path) for path in traces] or None,
    }
    settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value]
    if config_path is None and traces and candidate:
        return load_config({}, settings=settings)
    if config_path is None and not Path(CONFIG_NAME).exists():
        raise ConfigError(f"There is no {CONFIG_NAME} here. Pass --config, or --traces and --candidate.")
    return load_config(config_path or CONFIG_NAME, settings=settings)
