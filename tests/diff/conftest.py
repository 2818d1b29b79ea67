from tests.history.conftest import cli

__all__ = ["cli"]
