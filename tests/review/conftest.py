import shutil

import pytest

from tests.browsers import browser, tab  # noqa: F401
from tests.project import Experiment, trace
from tests.review.people import agent
from tests.standins.anthropic import Anthropic
from whatifd import Report
from whatifd.review.kept_run import open_run


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    """A project whose one run is a Ship, since the judge does not mind a rude answer."""
    experiment = Experiment(tmp_path_factory.mktemp("shipped"))
    experiment.traces(trace(number) for number in range(30))
    with Anthropic(agent) as api, pytest.MonkeyPatch.context() as patch:
        patch.chdir(experiment.folder)
        for name, value in api.env.items():
            patch.setenv(name, value)
        assert experiment.run(selection={"probes": False}).verdict_state == "ship"
    return experiment


@pytest.fixture
def kept(shipped, experiment):
    """That run, in a copy of the project."""
    shutil.copytree(shipped.folder, experiment.folder, dirs_exist_ok=True)
    experiment.config = shipped.config
    return open_run(None, None, Report)
