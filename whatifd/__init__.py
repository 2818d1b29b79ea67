"""Replay production traces with and without a change, and get a verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whatifd.contract import replayable
    from whatifd.pipeline import run_experiment, run_pipeline
    from whatifd.report.result import Report
    from whatifd.types.errors import ConfigError, WhatifdError
    from whatifd.types.outcome import Scores
    from whatifd.types.trace import Trace

__version__ = "1.1.0"
__all__ = [
    "ConfigError",
    "Report",
    "Scores",
    "Trace",
    "WhatifdError",
    "replayable",
    "run_experiment",
    "run_pipeline",
]

# Production agents import this package for `replayable`, so names load on first use.
_HOMES = {
    "ConfigError": "types.errors",
    "Report": "report.result",
    "Scores": "types.outcome",
    "Trace": "types.trace",
    "WhatifdError": "types.errors",
    "replayable": "contract",
    "run_experiment": "pipeline",
    "run_pipeline": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whatifd' has no attribute {name!r}")
    return getattr(import_module(f"whatifd.{_HOMES[name]}"), name)
