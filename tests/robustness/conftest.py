import pytest

from tests.robustness.site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve()).fill()
