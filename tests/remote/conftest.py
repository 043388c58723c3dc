import os

import pytest

from tests.remote import clones
from tests.remote.serving import Server
from tests.server import sample
from zipoverlay.remote import download


@pytest.fixture(autouse=True)
def _no_settings_and_no_pauses(monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0, 0))


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as copied:
        yield copied


@pytest.fixture
def served(project):
    """The project's cache, moved away."""
    return clones.move_cache(project)


@pytest.fixture
def server(served):
    with Server(served) as started:
        yield started
