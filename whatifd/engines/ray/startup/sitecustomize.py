"""Stops a control that reads the project by its original path, which a node may have besides its copy.

Any interpreter that the control starts runs this file, so it needs only the standard library of Python 3.9.
"""

import json
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

TREES_VARIABLE = "WHATIFD_ORIGINAL_AND_BASE_TREES"


def _run_first_in(folders: list[str], *, name: str) -> ModuleType:
    spec = PathFinder.find_spec("sitecustomize", folders)
    module = module_from_spec(spec) if spec else ModuleType(name)
    module.__name__ = name
    if spec and spec.origin:
        exec(compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), vars(module))
    return module


if __name__ == "sitecustomize":
    _here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _here]
    _guard = _run_first_in([str(_here.parents[2] / "replay/workers/startup")], name="whatifd_guard")
    sys.addaudithook(_guard.BaseCode(*json.loads(os.environ[TREES_VARIABLE])).audit)
    _run_first_in(sys.path, name=__name__)
