"""The engine that a config names."""

from whatifd.config import Config
from whatifd.engines.local import EmbeddedEngine
from whatifd.engines.protocol import Engine


def open_engine(config: Config) -> Engine:
    if config.execution.engine == "ray":
        from whatifd.engines.ray.engine import RayEngine

        return RayEngine(config)
    return EmbeddedEngine(config)
