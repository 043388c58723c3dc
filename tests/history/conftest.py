import pytest

from tests.support.upgrades import numbered, site_fixture  # noqa: F401


@pytest.fixture
def dep(site):
    """A project with version 1.0.0 of `dep` installed, and 2.0.0 published."""
    site.publish("1.0.0", {"index.js": numbered(), "lib/a.js": "a\n", "logo.png": "\0old"})
    site.publish("2.0.0", {"index.js": numbered(l9="two"), "lib/a.js": "a\n"})
    site.install("1.0.0")
    return site
