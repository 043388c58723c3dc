import pytest

from tests.server import sample
from tests.server.conftest import backend, project  # noqa: F401


@pytest.fixture
def enabled(project, backend):  # noqa: F811
    """An enabled project in which `plain` is edited, with its server up."""
    sample.cli(project, "enable")
    sample.cli(project, "start")
    sample.edit(project)
    return project
