from contextlib import closing

import pytest

from tests.linkers.checkouts import BACKENDS, LINKERS, Checkouts


@pytest.fixture
def checkouts(tmp_path, registry):
    with closing(Checkouts(tmp_path, registry)) as made:
        yield made


@pytest.fixture(params=LINKERS)
def linker(request):
    return request.param


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
