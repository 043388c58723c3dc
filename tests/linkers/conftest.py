"""A test that takes `linker` or `backend` gets one of them, chosen by its name, to keep CI short.

`LINKER_MATRIX=1` runs it with each.
"""

import os
import zlib
from contextlib import closing
from functools import partial

import pytest

from tests.linkers.checkouts import BACKENDS, LINKERS, Checkouts
from tests.linkers.small import make_small, publish


def pytest_generate_tests(metafunc):
    given = {mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")}
    choice = zlib.crc32(metafunc.function.__name__.encode())
    for bit, (name, values) in enumerate({"linker": LINKERS, "backend": BACKENDS}.items()):
        if name in metafunc.fixturenames and name not in given:
            one = [values[choice >> bit & 1]]
            metafunc.parametrize(name, values if os.environ.get("LINKER_MATRIX") else one)


@pytest.fixture
def checkouts(tmp_path, registry):
    with closing(Checkouts(tmp_path, registry)) as made:
        yield made


@pytest.fixture
def small(checkouts, registry):
    """Makes a checkout of the project in small.py."""
    publish(registry)
    return partial(make_small, checkouts)
