"""The slow imports and first uses, done once in the process that runs are forked from."""

import gc
import os
import subprocess
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from tests.project import Experiment
from tests.standins.anthropic import Anthropic
from tests.warm import redirect, start_fork_server

_MODULES = (
    "aiohttp.web",
    "langfuse.api.client",
    "pytest",
    "tests.faults.command",
    "whatifd.cli.fork",
    "whatifd.compare.run",
    "whatifd.explain.run",
    "whatifd.replay.runners.process",
    "whatifd.report.html",
    "whatifd.report.junit",
    "whatifd.report.markdown",
    "whatifd.report.terminal",
    "whatifd.report.view",
    "whatifd.traces.live.pool",
    "whatifd.traces.live.services",
)

address, _model_server = start_fork_server()
subprocess.Popen = redirect.redirected_popen(address)
gc.disable()
for name in _MODULES:
    import_module(name)
with Anthropic() as service, tempfile.TemporaryDirectory() as folder, chdir(folder):
    os.environ.clear()
    os.environ.update(service.env)
    Experiment(Path(folder)).run(selection={"baseline_cohort": {"limit": 6}}).to_html()
gc.freeze()
gc.enable()
