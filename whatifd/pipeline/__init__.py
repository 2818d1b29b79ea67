"""Joins the stages, with one module for each command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whatifd.pipeline.deltas import run_pipeline
    from whatifd.pipeline.fork import run_experiment

__all__ = ["run_experiment", "run_pipeline"]

# Loaded on first use, so that one command does not import the stages of another.
_HOMES = {"run_experiment": "fork", "run_pipeline": "deltas"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whatifd.pipeline' has no attribute {name!r}")
    return getattr(import_module(f"whatifd.pipeline.{_HOMES[name]}"), name)
