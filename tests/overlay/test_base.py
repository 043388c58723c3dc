"""A layer keeps the zip that its changes were made to."""

import errno
import os

import pytest

from tests.support.zips import make_zip
from zipoverlay import OverlayFS, system

CHANGES = {
    "write": lambda fs: fs.write_text("p.zip/a", "new"),
    "create": lambda fs: fs.write_text("p.zip/b", "new"),
    "delete": lambda fs: fs.unlink("p.zip/a"),
    "chmod": lambda fs: fs.chmod("p.zip/a", 0o755),
    "move in": lambda fs: fs.rename("q.zip/a", "p.zip/a"),
}


def open_cache(tmp_path, cache):
    for name in ("p.zip", "q.zip"):
        make_zip(tmp_path / cache / name, {"a": name})
    base = tmp_path / ".yarn/overlay/p.zip/.zipoverlay/base"
    return OverlayFS(tmp_path / cache, tmp_path / ".yarn/overlay"), tmp_path / cache / "p.zip", base


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("cache", [".yarn/cache", "shared"])
def test_any_change_keeps_it_and_only_the_projects_own_zip_is_linked(tmp_path, cache, change):
    fs, archive, base = open_cache(tmp_path, cache)
    with fs:
        CHANGES[change](fs)
    assert base.read_bytes() == archive.read_bytes()
    assert base.samefile(archive) == (cache != "shared")


def test_a_layer_without_one_gets_it_when_it_is_opened(tmp_path):
    fs, archive, base = open_cache(tmp_path, ".yarn/cache")
    with fs:
        fs.write_text("p.zip/a", "new")
    base.unlink()
    with OverlayFS(archive.parent) as fs:
        assert fs.read_text("p.zip/a") == "new" and base.samefile(archive)


def test_a_change_works_without_room_for_it(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(system, "atomic_create", full)
    fs, _, base = open_cache(tmp_path, "shared")
    with fs:
        fs.write_text("p.zip/a", "new")
        assert fs.read_text("p.zip/a") == "new" and not base.exists()
