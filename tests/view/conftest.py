import pytest

from tests.view.site import Site
from tests.yarn.conftest import sample  # noqa: F401


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.tree.close()
