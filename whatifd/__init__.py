"""Replay production traces with and without a change, and get a verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whatifd.api import explain_run, run_experiment
    from whatifd.compare.result import CompareReport
    from whatifd.compare.run import run_comparison
    from whatifd.contract import replayable
    from whatifd.errors import ConfigError, WhatifdError
    from whatifd.pipeline import run_pipeline
    from whatifd.result import Report
    from whatifd.traces.trace import Trace
    from whatifd.verdict.outcome import Scores

__version__ = "1.1.0"
__all__ = [
    "CompareReport",
    "ConfigError",
    "Report",
    "Scores",
    "Trace",
    "WhatifdError",
    "explain_run",
    "replayable",
    "run_comparison",
    "run_experiment",
    "run_pipeline",
]

# Production agents import this package for `replayable`, so names load on first use.
_HOMES = {
    "CompareReport": "compare.result",
    "ConfigError": "errors",
    "Report": "result",
    "Scores": "verdict.outcome",
    "Trace": "traces.trace",
    "WhatifdError": "errors",
    "explain_run": "api",
    "replayable": "contract",
    "run_comparison": "compare.run",
    "run_experiment": "api",
    "run_pipeline": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whatifd' has no attribute {name!r}")
    return getattr(import_module(f"whatifd.{_HOMES[name]}"), name)
