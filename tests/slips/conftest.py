import pytest

from tests.slips.project import Project


@pytest.fixture
def project(tmp_path, whatifd):
    return Project(tmp_path, whatifd)
