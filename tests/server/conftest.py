import pytest

from tests.server import sample


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as copied:
        yield copied


@pytest.fixture
def mounted(project):
    sample.cli(project, "mount")
    return project
