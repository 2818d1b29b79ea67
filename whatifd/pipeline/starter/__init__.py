"""`whatifd init` and `whatifd demo`: files to start from. Nothing here overwrites a file."""

from whatifd.pipeline.starter.files import copy_demo, write_new
from whatifd.pipeline.starter.plan import Starter, plan_starter

__all__ = ["Starter", "copy_demo", "plan_starter", "write_new"]
