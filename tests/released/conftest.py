import pytest

from tests.released import projects


@pytest.fixture(scope="session")
def released_project(tmp_path_factory):
    return projects.install(tmp_path_factory.mktemp("released") / "project")


@pytest.fixture
def clean(released_project, tmp_path):
    """The stored project, with no overlay."""
    return projects.copy(released_project, tmp_path / "project")


@pytest.fixture
def project(clean):
    """The stored project, with the overlay that 0.1.0 wrote."""
    projects.extract("overlay.tar.gz", clean.root)
    return clean
