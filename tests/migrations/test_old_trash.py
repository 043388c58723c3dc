"""The trash of 0.1.0 and 0.2.0."""

import shutil

from tests.support.upgrades import site_fixture  # noqa: F401


def test_restore_finds_a_layer_in_the_trash(site):
    site.publish("1.0.0", {"index.js": "old\n", "lib/a.js": "a\n"})
    site.install("1.0.0")
    site.edit({"index.js": "fix\n", "lib/a.js": None})
    (batch := site.overlay / ".trash/2026-03-01-9f3c01ab").mkdir(parents=True)
    shutil.move(site.overlay / site.zip_name("1.0.0"), batch)
    site.run("restore", "dep")
    assert site.files() == {"index.js": "fix\n"} and not batch.parent.exists()
