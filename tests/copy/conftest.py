import pytest

from tests.support.copies import Site


@pytest.fixture
def new_site(tmp_path):
    site = Site(tmp_path / "project")
    yield site
    site.close()


@pytest.fixture
def site(new_site):
    return new_site.start()


@pytest.fixture
def told(monkeypatch):
    """The warnings so far."""
    lines = []
    monkeypatch.setattr("zipoverlay.errors._reporter", lambda line, details: lines.append(line))
    return lines


@pytest.fixture(autouse=True)
def short_ticks(monkeypatch):
    """Each new copy waits for a tick of the clock, and Linux's are at most 10 ms."""
    monkeypatch.setattr("zipoverlay.system.attributes._TICK_NS", 12_000_000)
