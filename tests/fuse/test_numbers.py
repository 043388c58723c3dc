"""Inode numbers, once the kernel has forgotten the files and once the server has."""

import os

from tests.support.mounts import plain_mount
from tests.support.sides import PACKAGE, Side
from tests.support.zips import make_zip
from zipoverlay import OverlayFS


def numbers(side):
    return {path: side.lstat(path).st_ino for path in side.snapshot()}


def test_numbers_are_the_same_after_a_remount_and_in_the_library(tmp_path):
    cache, place = tmp_path / "cache", tmp_path / "mount"
    cache.mkdir()
    make_zip(cache / "p.zip", PACKAGE)
    side = Side(place / "p.zip")
    with plain_mount(cache, place):
        side.write_bytes("lib/a.js", b"edited")
        side.rename("index.js", "renamed")
        side.write_bytes("index.js", b"another file")
        side.remove_tree("src")
        side.mkdir("src")
        side.link("run.sh", "linked")
        before = numbers(side)
    with plain_mount(cache, place), OverlayFS(cache) as fs:
        after = numbers(side)
        assert numbers(Side("p.zip", fs)) == after
    assert {path for path in before if before[path] != after[path]} == {
        "renamed",
        "linked",
        "run.sh",
    }
    assert after["linked"] == after["run.sh"]
    assert len(set(after.values())) == len(after) - 1


def test_a_renamed_entry_keeps_its_number_after_the_kernel_forgot_it(tmp_path):
    cache, place = tmp_path / "cache", tmp_path / "mount"
    cache.mkdir()
    make_zip(cache / "p.zip", PACKAGE)
    with plain_mount(cache, place), OverlayFS(cache) as fs:
        before = [os.stat(place / "p.zip/lib" / name).st_ino for name in ("", "deep/c.js")]
        # A rename from outside makes the kernel drop every entry below the old name.
        fs.rename("p.zip/lib", "p.zip/moved")
        assert not (place / "p.zip/lib").exists()
        assert [os.stat(place / "p.zip/moved" / n).st_ino for n in ("", "deep/c.js")] == before
