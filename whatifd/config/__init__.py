"""YAML to validated models, with messages that name the file, the line and the key."""

from whatifd.config.load import ConfigSource, load_config
from whatifd.config.root import Config

__all__ = ["Config", "ConfigSource", "load_config"]
