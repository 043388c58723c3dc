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


@pytest.fixture(params=["fuse", "copy"])
def backend(request, project):
    """Runs a test on each back end."""
    project.env["ZIPOVERLAY_BACKEND"] = request.param
    return request.param
