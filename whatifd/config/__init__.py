"""YAML to validated models, with messages that name the file, the line and the key."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whatifd.config.load import ConfigSource, load_config
    from whatifd.config.root import Config

__all__ = ["Config", "ConfigSource", "load_config"]


def __getattr__(name: str) -> Any:
    """They load on first use, since the model clients and `run_pipeline` need only one section each."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.load"), name)
